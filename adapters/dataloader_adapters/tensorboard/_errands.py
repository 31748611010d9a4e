"""Requests that are not for a series, such as the listing, sent by the same rules of pace."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from dataloader import DataLoader, Emit

T = TypeVar("T")

_PACE = ("rate", "max_retry_after")


class Errands:
    """Each is the one call of a loader of its own, so it is neither cached nor shared."""

    def __init__(self, loader_options: Mapping[str, Any]) -> None:
        self._options = {name: loader_options[name] for name in _PACE if name in loader_options}
        self._running: set[DataLoader[None, Any]] = set()

    async def run(self, request: Callable[[], Awaitable[T]]) -> T:
        async def send(items: list[None], emit: Emit[None, T]) -> None:
            emit(None, await request())

        async with DataLoader(send, name="tensorboard", **self._options) as loader:
            self._running.add(loader)
            try:
                return await loader.load(None)
            finally:
                self._running.remove(loader)

    async def cancel(self) -> None:
        """Their callers get `LoaderClosed`."""
        for loader in list(self._running):
            await loader.aclose()
