"""The core, with no event loop."""

import random
from collections import OrderedDict

import pytest

from dataloader import State
from dataloader._core.batch import Batch
from dataloader._core.cache import Cache
from dataloader._core.listener import Listener
from dataloader._core.markers import ABSENT
from dataloader._core.table import Table
from dataloader._core.waiters import PlainWaiter


class Caller(PlainWaiter):
    def __init__(self):
        self.got = []

    def resolve(self, key, value):
        self.got.append(value)


def fetching(table, key):
    batch, caller = Batch(), Caller()
    table.enqueue(batch, key, caller)
    table.begin(batch)
    return batch, caller


def test_a_voided_fetch_answers_its_callers_and_nothing_else():
    table = Table(Cache(10))
    old, early = fetching(table, 1)
    table.forget([1])
    new, late = fetching(table, 1)
    assert table.pending() == 2
    table.settle(new, 1, "new", None)
    table.settle(old, 1, "old", None)
    assert (early.got, late.got, table.hit(1), table.pending()) == (["old"], ["new"], "new", 0)


def test_a_listener_sees_a_finished_change_and_may_make_another():
    class Meddler(Listener):
        def landed(self, batch, key, state, value, ttl):
            seen.append((table.state(key), table.pending(), dict(batch.waiters)))
            table.forget([key])

    table, seen = Table(Cache(10)), []
    table.listen(Meddler())
    batch, caller = fetching(table, 1)
    table.settle(batch, 1, "value", None)
    assert (seen, caller.got) == ([(State.LOADED, 0, {})], ["value"])
    assert table.hit(1) is ABSENT


@pytest.mark.parametrize("capacity", [1, 5, 60])
@pytest.mark.parametrize("seed", range(3))
def test_eviction_is_exactly_least_recently_used(capacity, seed):
    """Long runs of reads make the log of uses overflow, before the cache has filled and after."""
    draw, cache, model = random.Random(seed), Cache(capacity), OrderedDict()
    for step in range(400):
        key = draw.randrange(2 * capacity + 1)
        if draw.random() < 0.1:
            cache.forget(key)
            model.pop(key, None)
        elif draw.random() < 0.5 or not model:
            cache.put(key, step, None)
            model[key] = step
            model.move_to_end(key)
            if len(model) > capacity:
                model.popitem(last=False)
        else:
            keys = draw.choices(list(model), k=draw.choice([1, 1, 3, 700]))
            match draw.randrange(3):
                case 0:
                    assert [cache.hit(key) for key in keys] == [model[key] for key in keys]
                case 1:
                    assert cache.hit_all(keys) == [model[key] for key in keys]
                case 2:
                    keys = list(cache.split(keys, 0)[0])
            for key in keys:
                model.move_to_end(key)
        assert cache.values == dict(model)
        assert len(cache.uses) < 2_000
