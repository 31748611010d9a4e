"""`dataloader.testing`."""

import inspect

import pytest

from dataloader import BlockingLoader, DataLoader, Retry, testing
from tests.commands import run_python
from tests.engine.kit import Source, start


def here():
    return inspect.currentframe().f_back.f_lineno


async def test_each_call_is_recorded_with_its_reason_and_line(open_loader, held, clock):
    options = {"max_batch_size": 2, "batch_window": 1, "retry": Retry(), "split_on": KeyError}
    loader = await open_loader(held, name="users", **options)
    with testing.record() as calls:
        _, line = await start(lambda: loader.load_many([1, 2, 3])), here()
        await clock.advance(1)
        await held.calls[0].fail(KeyError())
        await held.calls[1].fail(OSError())
        await clock.advance(1)
    await start(lambda: loader.load_many([8, 9]))
    assert [(call.items, call.reason) for call in calls] == [
        ([1, 2], "full"),
        ([3], "window"),
        ([1], "split"),
        ([2], "split"),
        ([3], "retry"),
    ]
    assert {(call.name, call.filename, call.lineno) for call in calls} == {
        ("users", __file__, line)
    }
    header, first, *others = str(calls).splitlines()
    assert header.split()[:4] == ["loader", "calls", "items", "reason"]
    assert (first.split()[:4], len(others)) == (["users", "1", "2", "full"], 3)


async def test_five_loads_in_turn_are_an_n_plus_one(open_loader, source, read):
    loader = await open_loader(source)
    loader.label_hint = "artists"
    with testing.record() as calls:
        for item in range(5):
            calls.assert_no_n_plus_one()
            await read(loader, item)
    assert (calls[0].reason, loader.name) == ("idle", None)
    with pytest.raises(AssertionError, match=r"conftest\.py:\d+ .*'artists'.*load_many"):
        calls.assert_no_n_plus_one()


@pytest.mark.parametrize(
    "options", [{"multiplex": False}, {"max_batch_size": 1}, {"group_by": str}]
)
async def test_single_calls_that_were_asked_together_are_none(open_loader, source, options):
    loader = await open_loader(source, **options)
    with testing.record() as calls:
        await loader.load_many(range(10))
    assert len(calls) == 10
    calls.assert_no_n_plus_one()


async def test_one_load_for_each_of_many_loaders_is_none(open_loader, source):
    with testing.record() as calls:
        for _ in range(10):
            await (await open_loader(source, name="users")).load(1)
    assert len(calls) == 10
    calls.assert_no_n_plus_one()


@pytest.mark.parametrize("blocking", [True, False])
def test_synchronous_code_is_traced_to_its_own_line(blocking):
    loader = BlockingLoader(DataLoader(Source())) if blocking else DataLoader(Source())
    with loader, testing.record() as calls:
        for item in range(5):
            _, line = loader.load(item) if blocking else loader.load(item).result(), here()
    with pytest.raises(AssertionError, match=rf"test_testing\.py:{line} "):
        calls.assert_no_n_plus_one()


def test_clear_all_reaches_every_loader_on_any_thread():
    shared = DataLoader(Source())
    with BlockingLoader(shared) as blocking:
        for _ in range(2):
            unbound = DataLoader(Source())
            unbound.prime(1, "primed")
            blocking.load(1)
            testing.clear_all()
            assert (shared.stats().size, unbound.stats().size) == (0, 0)


PROGRAM = """
import logging, sys, dataloader
logging.basicConfig(stream=sys.stdout)
for _ in range(3):
    with dataloader.DataLoader(lambda items, emit: emit(items[0], 1)) as loader:
        [loader.load(item).result() for item in range(20)]
"""


@pytest.mark.parametrize(("setting", "warnings"), [("1", 1), ("0", 0)])
def test_the_debug_setting_warns_once_a_line(tmp_path, setting, warnings):
    output = run_python("-c", PROGRAM, cwd=tmp_path, DATALOADER_DEBUG=setting)
    assert output.count("N+1: <string>:6") == warnings


async def test_it_is_found_while_another_item_is_pending(open_loader, source, held):
    class Traced(DataLoader):
        def load(self, item):
            return super().load(item)

    async def request_data(items, emit):
        await (held if items == ["slow"] else source)(items, emit)

    async with Traced(request_data) as loader:
        await start(lambda: loader.load("slow"))
        with testing.record() as calls:
            for item in range(5):
                _, line = await loader.load(item), here()
    with pytest.raises(AssertionError, match=rf"test_testing\.py:{line} "):
        calls.assert_no_n_plus_one()


def test_clear_all_passes_over_a_loader_whose_constructor_failed(tmp_path):
    program = """
import dataloader
try:
    dataloader.DataLoader(None)
except TypeError:
    dataloader.testing.clear_all()
    print("cleared")
"""
    assert run_python("-c", program, cwd=tmp_path) == "cleared\n"
