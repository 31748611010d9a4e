"""Plain `with loader:`, which runs a loader in the caller's thread."""

from collections.abc import Coroutine
from typing import Any, Final

from dataloader._api.binding import Binding
from dataloader._runtime.current import find_runtime
from dataloader._runtime.inline import InlineRuntime

_CURES: Final = {
    "store": "share it among threads as BlockingLoader(loader), or leave the store out",
    "timeout": "give the driver a timeout of its own, or use BlockingLoader(loader)",
}


def enter_without_loop(loader: Binding) -> None:
    settings = loader._settings
    if find_runtime() is not None:
        raise RuntimeError(
            f"an event loop is running, which plain `with` would block: enter {settings.label} "
            "with `async with`"
        )
    for option, cure in _CURES.items():
        if getattr(settings, option) is not None:
            raise RuntimeError(f"{option}= needs an event loop, and plain `with` has none: {cure}")
    runtime = InlineRuntime.acquire()
    try:
        loader._bind(runtime)
    except BaseException:
        runtime.release()
        raise


def exit_without_loop(loader: Binding, closing: Coroutine[Any, Any, None]) -> None:
    dispatcher = loader._live_dispatcher()
    assert dispatcher is not None
    runtime = dispatcher.runtime
    assert isinstance(runtime, InlineRuntime)
    try:
        runtime.run(closing)
    finally:
        runtime.release()


def require_loop(loader: Binding) -> None:
    dispatcher = loader._live_dispatcher()
    if dispatcher is not None and not dispatcher.runtime.has_loop:
        raise RuntimeError(
            "watch needs an event loop, and plain `with` has none: use load_many, or open the "
            "view in async code, inside `async with loader`"
        )
