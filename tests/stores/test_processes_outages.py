"""Real processes on a Redis that stops, freezes, forgets or drops them."""

import contextlib
import itertools

import pytest

from tests.stores.processes import Workers
from tests.stores.servers import RedisCluster, RedisServer, wait_until


@pytest.fixture(params=[RedisServer, RedisCluster], ids=["redis", "cluster"])
def server(request, tmp_path):
    with request.param(tmp_path / "server") as server:
        yield server


def nodes(server):
    return getattr(server, "nodes", [server])


@contextlib.contextmanager
def restarted_empty(server):
    for node in nodes(server):
        node.stop()
    yield
    for node in nodes(server):
        node.start()
    if isinstance(server, RedisCluster):
        server.wait_until_ready()


@contextlib.contextmanager
def stopped(server):
    """It comes back with all that it held, old values included."""
    for node in nodes(server):
        node.command("SAVE")
    with restarted_empty(server):
        yield


@contextlib.contextmanager
def frozen(server):
    for node in nodes(server):
        node.freeze()
    yield
    for node in nodes(server):
        node.thaw()


fresh_items = itertools.count(1000)


def wait_until_sharing(first, second):
    """On a busy machine a healthy store can time out too, so any one try may fail."""

    def shares():
        item, hits = next(fresh_items), second.call("stats").store_hits
        assert first.call("load", [item]) == second.call("load", [item])
        return second.call("stats").store_hits > hits

    wait_until(shares, "the workers to share through the store")


@pytest.mark.parametrize("outage", [stopped, frozen, restarted_empty])
def test_loads_are_answered_and_invalidations_arrive_afterwards(server, tmp_path, outage):
    with Workers(tmp_path, server.url, store_timeout=1, lease_timeout=1) as group:
        reader, writer, latecomer = group.start(3)
        wait_until_sharing(reader, writer)
        for worker in (reader, writer):
            assert worker.call("load", [1]) == ["old 1"]

        with outage(server):
            group.commit("new")
            assert not writer.call("invalidate", [1])
            assert writer.call("load", [1]) == ["new 1"]
            errors = reader.call("stats").store_errors
            for item in range(10, 40):
                assert reader.call("load", [item]) == [f"new {item}"]
            assert 0 < reader.call("stats").store_errors - errors < 15  # not one for each batch

        def both_are_current():
            assert writer.call("load", [1]) == ["new 1"]  # at no moment does it go back
            return reader.call("load", [1]) == ["new 1"]

        wait_until(both_are_current, "the invalidation to be delivered")
        wait_until_sharing(writer, latecomer)
        wait_until(lambda: latecomer.call("load", [1]) == ["new 1"], "the store to be current")
        wait_until_sharing(writer, reader)
        for worker in (reader, writer, latecomer):
            wait_until(lambda w=worker: w.call("load", [1]) == ["new 1"], "all to be current")

        group.commit("newer")
        writer.call("invalidate", [1])
        wait_until(lambda: reader.call("load", [1]) == ["newer 1"], "a later invalidation")


def test_a_lease_from_before_a_restart_is_void(server, tmp_path):
    with Workers(tmp_path, server.url) as group:
        [reader] = group.start(1, deaf=True)
        load = reader.begin_slow_load([1])
        with restarted_empty(server):
            group.commit("new")
        [writer] = group.start(1)
        assert writer.call("invalidate", [1])
        held = writer.begin_slow_load([1])  # so that there is a lease to mistake for the old one
        reader.call("release")
        reader.result(load)
        reader.call("close")
        writer.call("release")
        assert writer.result(held) == ["new 1"]
        writer.call("close")
        [latecomer] = group.start(1)
        assert latecomer.call("load", [1]) == ["new 1"]
        assert latecomer.call("fetched") == []


@pytest.mark.parametrize("gap", ["cut", "restart"])
def test_an_invalidation_in_a_gap_of_the_subscription_is_not_lost(server, tmp_path, gap):
    with Workers(tmp_path, server.url) as group:
        [reader] = group.start(1)
        assert reader.call("load", [1]) == ["old 1"]
        with reader.frozen():  # or it would subscribe again before the notice is sent
            if gap == "cut":
                assert server.cut_subscriptions() == 1
            else:
                with restarted_empty(server):
                    pass
            group.commit("new")
            [writer] = group.start(1)
            assert writer.call("invalidate", [1])
        assert reader.call("load", [2]) == ["new 2"]
        wait_until(lambda: reader.call("load", [1]) == ["new 1"], "the reader to see the gap")
