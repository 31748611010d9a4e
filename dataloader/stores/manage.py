"""Listing, copying, moving and removing caches, with no loader.

`URL#users` is one cache, and a URL with no name is every cache in the store. `timeout` bounds each
operation on a store, not the whole job. anyio and msgpack are imported late, to keep them out of
`import dataloader`.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, suppress
from typing import Any, Final, TypeVar

from dataloader._runtime.current import current_runtime
from dataloader.errors import StoreError, logger, show
from dataloader.stores.operations import KEYS_PER_OPERATION, describe_failure
from dataloader.stores.protocol import CacheInfo, Entry, Lease
from dataloader.stores.registry import open_store
from dataloader.stores.urls import redact, split_name

Result = TypeVar("Result")
Progress = Callable[[int], object]

TIMEOUT: Final = 30.0
# For each operation that tidies up after a failure or a cancellation.
TIDYING_TIMEOUT: Final = 2.0


async def list_caches(url: str, *, timeout: float = TIMEOUT) -> list[CacheInfo]:
    """The caches that are not empty, by name. It changes nothing, cancelled or not."""
    async with _opened(url, timeout) as place:
        found = await place.attempt(place.store.list_caches())
    return sorted((c for c in found if place.name in (None, c.name)), key=lambda c: c.name)


async def copy(
    src: str,
    dst: str,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    timeout: float = TIMEOUT,
) -> int:
    """Copy the entries with their expiries, and say how many. A nameless `dst` keeps their names.

    `progress` is called with the number of entries in each page. If this fails or is cancelled it
    removes what it wrote, so a destination that it was overwriting is left empty.
    """
    async with _opened(src, timeout) as source, _opened(dst, timeout) as destination:
        names = await _plan(source, destination, overwrite)
        return await _copy(source, destination, names, progress)


async def move(
    src: str,
    dst: str,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    timeout: float = TIMEOUT,
) -> int:
    """`copy`, then `remove` the source.

    Cancelled while it copies, it leaves the source whole and removes what it wrote. Cancelled
    later, it leaves the destination whole, and perhaps a part of the source.
    """
    async with _opened(src, timeout) as source, _opened(dst, timeout) as destination:
        names = await _plan(source, destination, overwrite)
        count = await _copy(source, destination, names, progress)
        try:
            for name in names:
                await source.erase(name)
        except StoreError as error:
            raise StoreError(f"{error}. The copy is whole, but remove the source again") from None
        return count


async def remove(url: str, *, progress: Progress | None = None, timeout: float = TIMEOUT) -> None:
    """Delete the entries, void the leases, and have running loaders forget.

    `progress` is called with the number of keys in each step. If this is cancelled, some entries
    may remain; loaders are still told.
    """
    async with _opened(url, timeout) as place:
        for name in await place.names() if place.name is None else [place.name]:
            await place.erase(name, progress)


async def invalidate(url: str, keys: Iterable[Any], *, timeout: float = TIMEOUT) -> None:
    """Invalidate items, or `key(item)` for a loader that has `key=`, in `URL#name`.

    If this fails or is cancelled, only some may have been invalidated, and nothing tries again.
    """
    from dataloader import codec

    if isinstance(keys, str | bytes | bytearray):
        raise TypeError(f"keys is a collection: for one key, write [{show(keys)}]")
    async with _opened(url, timeout) as place:
        if place.name is None:
            raise ValueError(f"say whose keys these are, as in {place.label}#users")
        stored = [codec.encode_key(key) for key in keys]
        for start in range(0, len(stored), KEYS_PER_OPERATION):
            await place.announce(place.name, stored[start : start + KEYS_PER_OPERATION])


class _Place:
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
async def _opened(url: str, timeout: float) -> AsyncIterator[_Place]:
    place = _Place(url, timeout)
    try:
        yield place
    finally:
        with place.tidying(), suppress(StoreError):
            await place.attempt(place.store.aclose())


async def _plan(source: _Place, destination: _Place, overwrite: bool) -> dict[str, str]:
    """Each cache's name in the destination. All refusals come here, before anything changes."""
    if source.name is None:
        if destination.name is not None:
            raise ValueError(f"name the source too, as in {source.label}#{destination.name}")
        names = {name: name for name in await source.names()}
        if not names:
            raise StoreError(f"{source.label} has no caches")
    elif await source.holds(source.name):
        names = {source.name: destination.name or source.name}
    else:
        raise StoreError(f"{source.label} has no cache named {source.name!r}")
    for old, new in names.items():
        # Two spellings of one store need telling apart only here: both would hold the name.
        if await destination.holds(new):
            if old == new and await _are_one_store(source, destination, new):
                raise ValueError("the source and the destination are the same")
            if not overwrite:
                raise StoreError(
                    f"{destination.label} already has a cache named {new!r}: "
                    "remove it, or give overwrite=True"
                )
    return names


async def _are_one_store(source: _Place, destination: _Place, name: str) -> bool:
    """Only the store that issued a lease accepts it, whatever links, aliases or proxies say."""
    key = b"\xc1" + os.urandom(16)  # no item's: msgpack never uses that byte
    [lease] = await destination.attempt(destination.store.read(name, b"", [key], 1, force=True))
    assert isinstance(lease, Lease)
    release = [Entry(key, b"", None, 0, lease)]
    [accepted] = await source.attempt(source.store.write(name, release))
    await destination.attempt(destination.store.write(name, release))
    return accepted


async def _copy(
    source: _Place, destination: _Place, names: dict[str, str], progress: Progress | None
) -> int:
    count, begun = 0, []
    try:
        for old, new in names.items():
            begun.append(new)
            # Even one with no entries may have leases, whose holders would write over the copy.
            await destination.erase(new)
            async with aclosing(source.store.scan(old)) as pages:
                while (page := await source.attempt(anext(pages, None))) is not None:
                    if page:
                        await destination.attempt(destination.store.write(new, page))
                        count += len(page)
                        if progress is not None:
                            progress(len(page))
            await destination.announce(new, None)
    except BaseException as error:
        if not await _undo(destination, begun):
            warning = f"{destination.label} may hold part of a copy: remove it"
            if isinstance(error, StoreError):
                raise StoreError(f"{error}. Now {warning}") from None
            logger.warning("%s", warning)
        raise
    return count


async def _undo(destination: _Place, names: list[str]) -> bool:
    with destination.tidying(), suppress(StoreError):
        for name in names:
            await destination.erase(name)
        return True
    return False
