"""Listing, copying, moving and removing caches, with no loader.

`URL#users` is one cache, and a URL with no name is every cache in the store. `timeout` bounds each
operation on a store, not the whole job. anyio and msgpack are imported late, to keep them out of
`import dataloader`.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any, Final

from dataloader.errors import StoreError, logger, show
from dataloader.stores.marks import NO_ITEM, Marks, Stage, has_the_only_copy
from dataloader.stores.operations import KEYS_PER_OPERATION
from dataloader.stores.place import Place, Progress, opened
from dataloader.stores.protocol import CacheInfo, Entry

TIMEOUT: Final = 30.0
PAGE_BYTES: Final = 2**20


async def list_caches(url: str, *, timeout: float = TIMEOUT) -> list[CacheInfo]:
    """The caches that are not empty, by name. It changes nothing, cancelled or not."""
    async with opened(url, timeout) as place:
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
    async with opened(src, timeout) as source, opened(dst, timeout) as destination:
        if not (names := await _names(source, destination)):
            raise _nothing_in(source)
        await _check_destination(source, destination, names, overwrite)
        return await _copy(source, destination, names, progress, {})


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
    later, it leaves the destination whole, and perhaps a part of the source. However it was
    stopped, the same call finishes the move.
    """
    async with opened(src, timeout) as source, opened(dst, timeout) as destination:
        names, stages = await _names(source, destination), await _interrupted(source, destination)
        copied = {o: destination.name or o for o, at in stages.items() if at is Stage.REMOVING}
        if not names and not copied:
            raise _nothing_in(source)
        unbegun = {old: new for old, new in names.items() if old not in stages}
        await _check_destination(source, destination, unbegun, overwrite)
        marks = {old: Marks(source, old, destination, new) for old, new in (names | copied).items()}
        due = {old: new for old, new in names.items() if old not in copied}
        caches = await destination.attempt(destination.store.list_caches()) if copied else []
        count = sum(cache.entries for cache in caches if cache.name in copied.values())
        count += await _copy(source, destination, due, progress, marks)
        try:
            for old in due:
                await marks[old].begin(Stage.REMOVING)
            for old in marks:
                await source.erase(old)
                await marks[old].end()
        except StoreError as error:
            raise StoreError(f"{error}. The copy is whole: run the move again to end it") from None
        return count


async def remove(url: str, *, progress: Progress | None = None, timeout: float = TIMEOUT) -> None:
    """Delete the entries, void the leases, and have running loaders forget.

    `progress` is called with the number of keys in each step. If this is cancelled, some entries
    may remain; loaders are still told.
    """
    async with opened(url, timeout) as place:
        for name in await place.names() if place.name is None else [place.name]:
            await place.erase(name, progress)


async def invalidate(url: str, keys: Iterable[Any], *, timeout: float = TIMEOUT) -> None:
    """Invalidate items, or `key(item)` for a loader that has `key=`, in `URL#name`.

    If this fails or is cancelled, only some may have been invalidated, and nothing tries again.
    """
    from dataloader.codec.keys import spellings

    if isinstance(keys, str | bytes | bytearray):
        raise TypeError(f"keys is a collection: for one key, write [{show(keys)}]")
    async with opened(url, timeout) as place:
        if place.name is None:
            raise ValueError(f"say whose keys these are, as in {place.label}#users")
        of_each = [spellings(key)[0] for key in keys]
        stored = [spelling for some in of_each for spelling in some]
        for start in range(0, len(stored), KEYS_PER_OPERATION):
            await place.announce(place.name, stored[start : start + KEYS_PER_OPERATION])
        if len(stored) > len(of_each):  # a notice has such a time in UTC, which does not equal it
            await place.announce(place.name, None)


async def _names(source: Place, destination: Place) -> dict[str, str]:
    """Each cache that the source has, with its name in the destination."""
    if source.name is not None:
        held = await source.holds(source.name)
        return {source.name: destination.name or source.name} if held else {}
    if destination.name is not None:
        raise ValueError(f"name the source too, as in {source.label}#{destination.name}")
    return {name: name for name in await source.names()}


def _nothing_in(source: Place) -> StoreError:
    what = "no caches" if source.name is None else f"no cache named {source.name!r}"
    return StoreError(f"{source.label} has {what}")


async def _interrupted(source: Place, destination: Place) -> dict[str, Stage]:
    """Each of the source's caches whose move to this destination has begun and not ended."""
    stages = {}
    for old in await destination.names() if source.name is None else [source.name]:
        stage = await Marks(source, old, destination, destination.name or old).stage()
        if stage is not None:
            stages[old] = stage
    return stages


async def _check_destination(
    source: Place, destination: Place, names: dict[str, str], overwrite: bool
) -> None:
    """All refusals come here, before anything changes."""
    for old, new in names.items():
        # Two spellings of one store need telling apart only here: both would hold the name.
        if not await destination.holds(new):
            continue
        if old == new and await _are_one_store(source, destination, new):
            raise ValueError("the source and the destination are the same")
        if await has_the_only_copy(destination, new):
            raise StoreError(
                f"a move to {new!r} in {destination.label} has not ended, and that may be the only "
                "whole copy: run the move again as it was first written, or remove the cache"
            )
        if not overwrite:
            raise StoreError(
                f"{destination.label} already has a cache named {new!r}: "
                "remove it, or give overwrite=True"
            )


async def _are_one_store(source: Place, destination: Place, name: str) -> bool:
    """Only the store that issued a lease accepts it, whatever links, aliases or proxies say."""
    release = await destination.lease(name, [NO_ITEM + os.urandom(16)], 1)
    answers = [await at.attempt(at.store.write(name, release)) for at in (source, destination)]
    # A full store answers `None` to a lease that it knows.
    at_source, at_destination = (accepted or accepted is None for [accepted] in answers)
    if not (at_source or at_destination):
        raise StoreError(
            f"cannot tell whether {source.label} and {destination.label} are one store, as the "
            "second is evicting what it has just been given: make room in it"
        )
    return at_source


async def _copy(
    source: Place,
    destination: Place,
    names: dict[str, str],
    progress: Progress | None,
    marks: dict[str, Marks],
) -> int:
    count, begun = 0, []
    try:
        for old, new in names.items():
            begun.append(new)
            # Even one with no entries may have leases, whose holders would write over the copy.
            await destination.erase(new)
            if old in marks:
                await marks[old].begin(Stage.COPYING)
            async with aclosing(source.store.scan(old)) as pages:
                while (scanned := await source.attempt(anext(pages, None))) is not None:
                    for page in _bounded_pages(scanned):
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


def _bounded_pages(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    start = size = 0
    for end, entry in enumerate(entries, 1):
        size += len(entry.record or b"")
        if size >= PAGE_BYTES or end == len(entries):
            yield entries[start:end]
            start, size = end, 0


async def _undo(destination: Place, names: list[str]) -> bool:
    with destination.tidying(), suppress(StoreError):
        for name in names:
            await destination.erase(name)
        return True
    return False
