"""Plain `with loader:`, which runs a loader in the caller's thread."""

from collections.abc import Callable, Coroutine
from typing import Any, Final

from dataloader._api.binding import Binding
from dataloader._runtime.current import find_runtime
from dataloader._runtime.inline import InlineRuntime

_CURES: Final = {
    "store": "share it among threads as BlockingLoader(loader), or leave the store out",
    "timeout": "give the driver a timeout of its own, or use BlockingLoader(loader)",
}


def enter_without_loop(loader: Binding) -> None:
    settings = loader._options
    if find_runtime() is not None:
        raise RuntimeError(
            f"an event loop is running, which plain `with` would block: enter {settings.label} "
            "with `async with`"
        )
    for option, cure in _CURES.items():
        if getattr(settings, option) is not None:
            raise RuntimeError(f"{option}= needs an event loop, and plain `with` has none: {cure}")
    runtime = InlineRuntime.acquire(loader)
    try:
        loader._bound_dispatcher(runtime)
    except BaseException:
        runtime.release(loader)
        raise


def exit_without_loop(loader: Binding, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
    dispatcher = loader._live_dispatcher()
    runtime = None if dispatcher is None else dispatcher.runtime
    if dispatcher is None or not isinstance(runtime, InlineRuntime):
        raise RuntimeError(f"{loader._options.label} is not inside a plain `with` block")
    runtime.require_current()
    try:
        if runtime.times_acquired(loader) == 1:  # else an outer block still uses it
            runtime.run(close(), lambda: [call.task for call in dispatcher.calls])
    finally:
        runtime.release(loader)


def require_loop(loader: Binding) -> None:
    dispatcher = loader._live_dispatcher()
    if dispatcher is not None and not dispatcher.runtime.has_loop:
        raise RuntimeError(
            "watch needs an event loop, and plain `with` has none: use load_many, or open the "
            "view in async code, inside `async with loader`"
        )
