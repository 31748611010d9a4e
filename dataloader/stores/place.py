"""A store as the managing functions use it, with no loader."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, suppress
from typing import Final, TypeVar

from dataloader._runtime.current import current_runtime
from dataloader.errors import StoreError, show
from dataloader.stores.operations import describe_failure
from dataloader.stores.protocol import Entry, Lease
from dataloader.stores.registry import open_store
from dataloader.stores.urls import redact, split_name

Result = TypeVar("Result")
Progress = Callable[[int], object]

# For each operation that tidies up after a failure or a cancellation.
TIDYING_TIMEOUT: Final = 2.0


class Place:
    """A store, and perhaps one name in it. Each operation is timed, and fails with `StoreError`."""

    def __init__(self, url: str, timeout: float) -> None:
        if not isinstance(url, str):
            raise TypeError(f"a store's URL is a str, not {type(url).__name__}")
        if not timeout > 0:
            raise ValueError(f"timeout must be above zero, not {show(timeout)}")
        self._url, self.name = split_name(url)
        self.label = redact(self._url)
        if self.name == "":  # an unset variable, perhaps, which must not mean every cache
            raise ValueError(f"the name after # is empty in {self.label}#")
        self.store = open_store(self._url)
        self._timeout = timeout

    async def attempt(self, operation: Awaitable[Result]) -> Result:
        from anyio.lowlevel import checkpoint

        try:
            result = await current_runtime().within(self._timeout, operation)
        except Exception as error:
            cause = describe_failure(error, self._url, self._timeout)
        else:
            await checkpoint()  # a store in memory never yields to the loop
            return result
        # Not chained: the driver's own message may hold the password.
        raise StoreError(f"the store {self.label} failed: {cause}")

    def tidying(self) -> AbstractContextManager[object]:
        """From here on, finish up despite a cancellation, but do not wait long for the store."""
        import anyio

        self._timeout = min(self._timeout, TIDYING_TIMEOUT)
        return anyio.CancelScope(shield=True)

    async def names(self) -> list[str]:
        return sorted(cache.name for cache in await self.attempt(self.store.list_caches()))

    async def holds(self, name: str) -> bool:
        async with aclosing(self.store.scan(name)) as pages:
            while (page := await self.attempt(anext(pages, None))) is not None:
                if page:
                    return True
        return False

    async def lease(self, name: str, keys: list[bytes], seconds: float) -> list[Entry]:
        """Take new leases on keys that no item has. Returns the entries that give them up."""
        answers = await self.attempt(self.store.read(name, b"", keys, seconds, force=True))
        leases = [answer for answer in answers if isinstance(answer, Lease) and answer.token]
        if len(leases) < len(keys):
            raise StoreError(f"the store {self.label} is full")
        return [Entry(key, b"", None, 0, lease) for key, lease in zip(keys, leases, strict=True)]

    async def announce(self, name: str, keys: Sequence[bytes] | None) -> None:
        """Invalidate the keys. With `None`, only tell loaders to forget all that they hold."""
        from dataloader.stores.formats import Notice

        notice = Notice(os.urandom(8), name, keys).pack()
        await self.attempt(self.store.invalidate(name, keys or [], notice))

    async def erase(self, name: str, progress: Progress | None = None) -> None:
        try:
            async with aclosing(self.store.clear(name)) as steps:
                while (count := await self.attempt(anext(steps, None))) is not None:
                    if progress is not None:
                        progress(count)
            await self.announce(name, None)
        except BaseException:
            with self.tidying(), suppress(StoreError):
                await self.announce(name, None)
            raise


@asynccontextmanager
async def opened(url: str, timeout: float) -> AsyncIterator[Place]:
    place = Place(url, timeout)
    try:
        yield place
    finally:
        with place.tidying(), suppress(StoreError):
            await place.attempt(place.store.aclose())
