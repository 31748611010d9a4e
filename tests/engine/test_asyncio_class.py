"""`DataLoader` is an ordinary class, whichever core runs."""

import abc
import asyncio
import inspect
import pickle
import pydoc
import weakref
from unittest import mock

import anyio
import pytest

import dataloader
from dataloader import DataLoader, NotFound


async def test_a_subclass_may_override_mix_in_and_keep_attributes(source):
    class Counting(DataLoader[int, str], abc.ABC):
        def __init__(self):
            super().__init__(source)
            self.asked, self._table, self._settings = [], "its own", None

        def load(self, item):
            self.asked.append(item)
            return super().load(item)

    loader = Counting()
    assert [await loader.load(1), await DataLoader.load(loader, item=1)] == ["v1", "v1"]
    assert (loader.asked, loader._table, weakref.ref(loader)()) == ([1], "its own", loader)


async def test_a_subclass_that_skips_init_gets_an_error():
    class Forgetful(DataLoader):
        def __init__(self):
            pass

    for name, argument in [("load", 1), ("load_many", [1]), ("peek", 1), ("clear", 1)]:
        with pytest.raises(AttributeError):
            getattr(Forgetful(), name)(argument)


@pytest.mark.parametrize("name", ["load", "load_or_value", "load_many", "prime"])
async def test_its_methods_can_be_patched(source, name):
    loader, arguments = DataLoader(source), (1, 2) if name == "prime" else (1,)
    with mock.patch.object(loader, name, return_value="mocked"):
        assert getattr(loader, name)(*arguments) == "mocked"
    with mock.patch.object(DataLoader, name, autospec=True) as method:
        getattr(loader, name)(*arguments)
    method.assert_called_once_with(loader, *arguments)
    with pytest.raises(TypeError):
        getattr(mock.create_autospec(DataLoader, instance=True), name)()
    assert await loader.load(item=1) == "v1"


def test_signatures_and_help(source):
    assert list(inspect.signature(DataLoader).parameters) == ["request_data", "options"]
    assert str(inspect.signature(DataLoader(source).load)).startswith("(item: ~Item) -> ")
    page = pydoc.render_doc(DataLoader, renderer=pydoc.plaintext)
    assert "load(self, item: Item)" in page.replace("~", "")  # as Python 3.14 writes it
    assert "It is queued now" in page


def test_public_names_report_the_public_module():
    things = [getattr(dataloader, name) for name in dataloader.__all__]
    assert {thing.__module__ for thing in things if callable(thing)} == {"dataloader"}
    assert pickle.loads(b"cdataloader.errors\nNotFound\n.") is NotFound


async def test_a_callbacks_task_can_be_looked_into():
    async def request_data(items, emit):
        with anyio.move_on_after(0) as scope:
            await anyio.sleep_forever()
        emit(1, (scope.cancelled_caught, inspect.iscoroutine(asyncio.current_task().get_coro())))

    assert await DataLoader(request_data).load(1) == (True, True)


async def test_huge_bounds_are_no_bounds(source):
    names = ["max_batch_size", "max_concurrency", "max_pending", "max_cache_size"]
    loader = DataLoader(source, **dict.fromkeys(names, 10**30))
    assert await loader.load_many([1, 2]) == [await loader.load(1), "v2"]
