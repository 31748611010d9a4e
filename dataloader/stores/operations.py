"""What a loader and the managing functions share in using a store."""

from typing import Final

from dataloader.errors import StoreError
from dataloader.stores.urls import scrub

KEYS_PER_OPERATION: Final = 500


def describe_failure(error: Exception, url: str, timeout: float, option: str = "") -> str:
    """Why an operation failed, without the URL's password. `option` is what set its `timeout`."""
    if isinstance(error, TimeoutError) and not error.args:
        return f"no answer in {timeout:g} s" + (option and f", which is the {option}")
    text = str(error) if isinstance(error, StoreError) else f"{type(error).__name__}: {error}"
    return scrub(text, url).removesuffix(".")  # another sentence may follow
