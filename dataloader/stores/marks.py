"""How far a move has got, kept at its destination so that running it again can finish it.

A mark is a busy lease on a key that no item has. Every store can hold one, nothing lists or copies
it, and it goes when the cache that it describes is removed.
"""

import hashlib
import os
import re
from enum import Enum
from typing import Final

from dataloader.stores.place import Place
from dataloader.stores.protocol import Entry, Lease

KEPT_SECONDS: Final = 30 * 86_400
NO_ITEM: Final = b"\xc1"
"""No item's key starts with this: msgpack never uses that byte."""

# For those who name another source, or the same one in another way.
_HAS_THE_ONLY_COPY: Final = NO_ITEM + b"moved"


class Stage(Enum):
    COPYING = b"copying"
    REMOVING = b"removing"


class Marks:
    """Those of the move of the cache `old` in the source to `new` in the destination."""

    def __init__(self, source: Place, old: str, destination: Place, new: str) -> None:
        self._place, self._name = destination, new
        folder = os.getcwd() if re.search(r":///[^/]", source.label) else ""  # a relative path
        origin = hashlib.sha256(ascii((folder, source.label, old)).encode()).digest()
        self._keys = {stage: NO_ITEM + stage.value + origin for stage in Stage}

    async def stage(self) -> Stage | None:
        """Where this move was interrupted, if it was."""
        for stage in (Stage.REMOVING, Stage.COPYING):
            if await _is_marked(self._place, self._name, self._keys[stage]):
                return stage
        return None

    async def begin(self, stage: Stage) -> None:
        keys = [self._keys[stage], *([_HAS_THE_ONLY_COPY] if stage is Stage.REMOVING else [])]
        await self._place.lease(self._name, keys, KEPT_SECONDS)

    async def end(self) -> None:
        await _visit(self._place, self._name, [_HAS_THE_ONLY_COPY, *self._keys.values()], True)


async def has_the_only_copy(place: Place, name: str) -> bool:
    """Whether some move into this cache has begun to remove its source, and not ended."""
    return await _is_marked(place, name, _HAS_THE_ONLY_COPY)


async def _is_marked(place: Place, name: str, key: bytes) -> bool:
    return await place.holds(name) and await _visit(place, name, [key], False) == [None]


async def _visit(place: Place, name: str, keys: list[bytes], force: bool) -> list[object]:
    """Read the keys, and give up the leases that this brings."""
    answers = await place.attempt(place.store.read(name, b"", keys, 0.001, force=force))
    leases = zip(keys, answers, strict=True)
    if unused := [Entry(key, b"", None, 0, a) for key, a in leases if isinstance(a, Lease)]:
        await place.attempt(place.store.write(name, unused))
    return list(answers)
