"""Values of `codec=` for what the built-in codec does not take. Neither uses pickle."""

from typing import Any

from dataloader.codec import Codec
from dataloader_adapters.codecs._array import array

__all__ = ["array", "typed"]


def typed(kind: Any, /) -> Codec:
    """A codec for a Pydantic model, a dataclass, a `TypedDict`, or a type such as `list[User]`.

    Fields go by name. Encoding refuses a value that would not come back as it was, and decoding
    refuses data that no longer fits the type, which a loader takes for a miss.
    """
    try:
        from dataloader_adapters.codecs._typed import Typed
    except ImportError as error:
        raise ImportError(
            f"{__name__}.typed needs an extra: pip install 'dataloader-engine[pydantic]'"
        ) from error
    return Typed(kind)
