"""Which entry goes when the cache is full. A policy hears of hits late, and many at a time."""

from collections import OrderedDict
from collections.abc import Iterable

from dataloader._base.keys import Key


class Policy:
    def added(self, key: Key) -> None:
        raise NotImplementedError

    def used(self, keys: list[Key]) -> None:
        """These were read, in this order. Some may have been removed since."""
        raise NotImplementedError

    def removed(self, key: Key) -> None:
        raise NotImplementedError

    def evict(self) -> Key:
        raise NotImplementedError


class LRU(Policy):
    """The least recently used entry goes."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._order: OrderedDict[Key, None] = OrderedDict.fromkeys(keys)
        self._move_to_end, self._pop = self._order.move_to_end, self._order.popitem

    def added(self, key: Key) -> None:
        self._order[key] = None

    def used(self, keys: list[Key]) -> None:
        for key in keys:
            try:  # noqa: SIM105, as `suppress` would take longer than the move
                self._move_to_end(key)
            except KeyError:
                pass

    def removed(self, key: Key) -> None:
        del self._order[key]

    def evict(self) -> Key:
        return self._pop(False)[0]


class S3FIFO(Policy):
    """New entries are on trial in a small queue, so a scan cannot push out what is used often.

    One that is read while on trial, or is fetched again soon after failing it, joins the main
    queue. There, each of up to three reads earns it another round. From Yang and others, "FIFO
    queues are all you need for cache eviction", 2023.
    """

    def __init__(self, keys: Iterable[Key]) -> None:
        self._reads: dict[Key, int] = dict.fromkeys(keys, 0)
        self._trial: OrderedDict[Key, None] = OrderedDict.fromkeys(self._reads)
        self._main: OrderedDict[Key, None] = OrderedDict()
        # Hashes, so that an evicted item is let go.
        self._ghosts: OrderedDict[int, bool] = OrderedDict()

    def added(self, key: Key) -> None:
        self._reads[key] = 0
        queue = self._main if self._ghosts.pop(hash(key), False) else self._trial
        queue[key] = None

    def used(self, keys: list[Key]) -> None:
        for key in keys:
            reads = self._reads.get(key, 3)
            if reads < 3:
                self._reads[key] = reads + 1

    def removed(self, key: Key) -> None:
        del self._reads[key]
        self._trial.pop(key, None)
        self._main.pop(key, None)

    def evict(self) -> Key:
        while True:
            on_trial = len(self._trial) * 10 >= len(self._reads)
            key = (self._trial if on_trial else self._main).popitem(False)[0]
            reads = self._reads[key]
            if not reads:
                break
            self._reads[key] = 0 if on_trial else reads - 1
            self._main[key] = None
        if on_trial:
            self._ghosts[hash(key)] = True
            while len(self._ghosts) > len(self._reads):
                self._ghosts.popitem(False)
        del self._reads[key]
        return key


POLICIES = {"lru": LRU, "s3fifo": S3FIFO}
