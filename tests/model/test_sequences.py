"""Rare orders of events, spelled out so that the quick run does not have to come upon them."""

import pytest

from dataloader import MultiplexUnsupported, Retry, State
from tests.model.test_machine import LoaderMachine

PLAIN = {
    "max_batch_size": 3,
    "max_concurrency": 3,
    "max_cache_size": 100_000,
    "group_by": None,
    "multiplex": True,
    "cancel_abandoned": False,
    "timeout": None,
    "retry": None,
    "ttl": None,
    "missing_ttl": None,
    "stale_while_revalidate": 0,
    "stale_if_error": 0,
    "weight": None,
    "max_batch_weight": None,
    "rate": None,
    "max_retry_after": 60,
    "split_on": None,
    "breaker": None,
    "max_cache_bytes": None,
}


@pytest.fixture
def machine():
    machine = LoaderMachine()
    yield machine
    machine.world.close()


@pytest.mark.parametrize("evicted", [False, True])
def test_a_view_calls_an_expired_value_stale_when_its_refetch_fails(machine, evicted):
    machine.start({**PLAIN, "ttl": 1, "max_cache_size": 1}, stubborn=False, warm=[0])
    machine.wait(61, "settle")
    machine.watch([0], "settle")
    if evicted:
        machine.prime(1, force=False, pace="settle")
    machine.fail(0, OSError, "settle")
    assert machine.world.screens[0].shown[0].state is State.STALE


@pytest.mark.parametrize("paused_first", [False, True])
def test_a_paused_view_holds_back_a_retry(machine, paused_first):
    machine.start({**PLAIN, "retry": Retry(backoff=1)}, stubborn=False, warm=[])
    machine.watch([0], "settle")
    if paused_first:
        machine.handle_view(0, "pause or resume", "settle")
    machine.fail(0, OSError, "settle")
    if not paused_first:
        machine.handle_view(0, "pause or resume", "settle")
    machine.wait(1, "settle")
    assert machine.loader.stats().batches == 1
    assert machine.world.screens[0].view.loading
    machine.world.drain()


def test_a_load_after_a_clear_does_not_join_a_refused_batch(machine):
    """The model cannot tell a single item that is sent again from a new one, so this counts."""
    machine.start({**PLAIN, "multiplex": None}, stubborn=False, warm=[])
    machine.load([0, 1], "settle")
    machine.clear_before_a_repeat(0, MultiplexUnsupported, "settle")
    assert machine.loader.stats().pending == 4
    machine.world.drain()


def test_a_cancelled_refresh_leaves_a_paused_view_its_held_back_item(machine):
    machine.start({**PLAIN, "retry": Retry(backoff=1)}, stubborn=False, warm=[])
    machine.watch([0], pace=0)
    machine.load([1], "settle")  # keeps the batch alive for a retry
    machine.handle_view(0, "pause or resume", "settle")
    machine.refresh(None, "settle")
    machine.fail(0, OSError, "settle")
    machine.cancel(1, "settle")
    assert machine.world.screens[0].view.loading
    machine.world.drain()
    assert machine.loader.state(0) is State.LOADED
