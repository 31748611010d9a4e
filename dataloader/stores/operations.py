"""What a loader and the managing functions share in using a store."""

from typing import Final

from dataloader.errors import StoreError
from dataloader.stores.urls import scrub

KEYS_PER_OPERATION: Final = 500


def describe_failure(error: Exception, url: str, timeout: float | None = None) -> str:
    """Why an operation failed, without the URL's password. `timeout` is the limit that it had."""
    if timeout is not None and isinstance(error, TimeoutError) and not error.args:
        return f"no answer in {timeout:g} s"
    text = str(error) if isinstance(error, StoreError) else f"{type(error).__name__}: {error}"
    return scrub(text, url)
