"""Leases and invalidations between real processes, on a healthy store."""

import asyncio
import random

import pytest

from dataloader import stores
from tests.stores.processes import Workers
from tests.stores.servers import wait_until

pytestmark = pytest.mark.parametrize("store_url", ["sqlite", "redis", "cluster"], indirect=True)


def entries(url):
    return sum(cache.entries for cache in asyncio.run(stores.list_caches(url)))


def test_eight_processes_fetch_each_item_once(store_url, tmp_path):
    items = list(range(1000))
    # Half ask in step, and half in orders of their own, so that their batches overlap in part.
    orders = [items] * 4 + [random.Random(seed).sample(items, len(items)) for seed in range(4)]
    with Workers(tmp_path, store_url) as group:
        workers = group.start(8)
        tickets = [each.begin("load", order) for each, order in zip(workers, orders, strict=True)]
        for worker, ticket, order in zip(workers, tickets, orders, strict=True):
            assert worker.result(ticket) == [f"old {item}" for item in order]
        assert sorted(item for worker in workers for item in worker.call("fetched")) == items
        stats = [worker.call("stats") for worker in workers]
    assert sum(each.store_hits for each in stats) == 7000
    assert sum(each.store_errors for each in stats) == 0


def test_every_kind_of_change_reaches_another_process(store_url, tmp_path):
    with Workers(tmp_path, store_url) as group:
        reader, writer = group.start(2)
        changes = {
            "invalidate": lambda: writer.call("invalidate", [1]),
            "invalidate_all": lambda: writer.call("invalidate", None),
            "refresh": lambda: writer.call("refresh", [1]),
            "no loader": lambda: asyncio.run(stores.invalidate(f"{store_url}#rows", [1])),
            "remove": lambda: asyncio.run(stores.remove(f"{store_url}#rows")),
        }
        assert reader.call("load", [1]) == ["old 1"]
        for revision, change in changes.items():
            wait_until(lambda: entries(store_url) == 1, "the write")
            assert reader.call("peek", 1) is not None
            group.commit(revision)
            change()
            wait_until(lambda: reader.call("peek", 1) is None, f"news of {revision}")
            assert reader.call("load", [1]) == [f"{revision} 1"]


@pytest.mark.parametrize("deaf", [False, True], ids=["hearing", "deaf"])
@pytest.mark.parametrize("invalidated", [[1], None], ids=["item", "all"])
def test_a_slow_reader_cannot_undo_an_invalidation(store_url, tmp_path, deaf, invalidated):
    with Workers(tmp_path, store_url) as group:
        [reader], [writer] = group.start(1, deaf=deaf), group.start(1)
        load = reader.begin_slow_load([1])
        group.commit("new")
        assert writer.call("invalidate", invalidated)
        reader.call("release")
        assert reader.result(load) == ["old 1"]  # this caller asked before the commit
        wait_until(lambda: reader.call("peek", 1) is None, "the reader to drop the old value")
        reader.call("close")
        assert entries(store_url) == 0
        assert writer.call("load", [1]) == ["new 1"]


def test_a_slow_reader_cannot_replace_the_new_value(store_url, tmp_path):
    with Workers(tmp_path, store_url) as group:
        [reader], [writer] = group.start(1, deaf=True), group.start(1)
        load = reader.begin_slow_load([1])
        group.commit("new")
        assert writer.call("invalidate", [1])
        assert writer.call("load", [1]) == ["new 1"]
        writer.call("close")
        reader.call("release")
        reader.result(load)
        wait_until(lambda: reader.call("peek", 1) is None, "the reader to drop the old value")
        assert reader.call("load", [1]) == ["new 1"]
        assert reader.call("fetched") == [1]


def test_a_killed_holder_delays_others_by_about_lease_timeout(store_url, tmp_path):
    with Workers(tmp_path, store_url, lease_timeout=1) as group:
        holder, survivor = group.start(2)
        holder.begin_slow_load([1, 2])
        holder.kill()
        values, seconds = survivor.call("timed_load", [1, 2])
        assert values == ["old 1", "old 2"]
        assert seconds < 4  # room for a busy machine, but short of the default lease_timeout
        survivor.call("close")
    assert entries(store_url) == 2


def test_others_wait_for_a_holder_but_only_for_its_items(store_url, tmp_path):
    with Workers(tmp_path, store_url) as group:
        holder, other = group.start(2)
        held = holder.begin_slow_load([1])
        waiting = other.begin("load", [1, 2])
        wait_until(lambda: other.call("peek", 2) == "old 2", "the item that nobody holds")
        holder.call("release")
        assert holder.result(held) == ["old 1"]
        assert other.result(waiting) == ["old 1", "old 2"]
        assert other.call("fetched") == [2]


def test_a_holder_that_fails_releases_its_lease(store_url, tmp_path):
    with Workers(tmp_path, store_url) as group:
        holder, other = group.start(2)
        held = holder.begin_slow_load([1])
        waiting = other.begin("load", [1])
        holder.call("release", OSError("the source is down"))
        assert [type(outcome) for outcome in holder.result(held)] == [OSError]
        assert other.result(waiting) == ["old 1"]


def test_a_holder_slower_than_its_lease_breaks_nothing(store_url, tmp_path):
    with Workers(tmp_path, store_url, lease_timeout=0.2) as group:
        slow, other = group.start(2)
        held = slow.begin_slow_load([1, 2])
        assert other.call("load", [1]) == ["old 1"]  # it has outwaited the lease
        slow.call("release")
        assert slow.result(held) == ["old 1", "old 2"]
        wait_until(lambda: entries(store_url) == 2, "the late write")
        assert other.call("load", [2]) == ["old 2"]
        assert other.call("fetched") == [1]

        group.commit("new")
        assert other.call("invalidate", [1])
        wait_until(lambda: slow.call("load", [1]) == ["new 1"], "the invalidation")
        assert [worker.call("stats").store_errors for worker in (slow, other)] == [0, 0]
