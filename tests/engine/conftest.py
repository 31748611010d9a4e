"""Every async test runs on each asyncio loop, and again on Trio as `<its name>_on_trio`.

One that is marked `asyncio`, or is in a `test_asyncio*` file, does not run on Trio. The others must
use no async fixture, as it would run on asyncio.
"""

import functools
import inspect

import pytest
import pytest_asyncio
import trio

from dataloader import DataLoader
from dataloader._runtime import current
from tests.engine.kit import Clock, HeldSource, Job, Source, settle
from tests.engine.loops import ASYNCIO_LOOPS


def pytest_asyncio_loop_factories(config, item):
    return ASYNCIO_LOOPS


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector, name, obj):
    items = yield
    if not (items and inspect.iscoroutinefunction(obj)) or _is_for_asyncio(collector, obj):
        return items
    name, twin = f"{name}_on_trio", _trio_twin(obj)
    setattr(collector.obj, name, twin)
    return items + collector.ihook.pytest_pycollect_makeitem(
        collector=collector, name=name, obj=twin
    )


def _is_for_asyncio(collector, test):
    marks = [*collector.iter_markers(), *getattr(test, "pytestmark", ())]
    return collector.name.startswith("test_asyncio") or any(m.name == "asyncio" for m in marks)


def _trio_twin(test):
    """The same body as a plain test, which pytest-asyncio leaves alone."""

    async def run(loaders, arguments):
        try:
            await test(**arguments)
        finally:
            await _close(loaders)

    @functools.wraps(test)
    def twin(*, opened_loaders, **arguments):
        trio.run(run, opened_loaders, arguments)

    extra = inspect.signature(twin, follow_wrapped=False).parameters["opened_loaders"]
    twin.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values(), extra])
    return twin


@pytest.fixture(autouse=True)
def _no_multiplex_setting(monkeypatch):
    monkeypatch.delenv("DATALOADER_MULTIPLEX", raising=False)


@pytest.fixture
def source():
    return Source()


@pytest.fixture
def held():
    return HeldSource()


@pytest.fixture(params=["load", "load_many", "load_or_value", "stream"])
def read(request):
    """`await read(loader, item)`, by each of the ways to get one value."""

    async def read(loader, item):
        match request.param:
            case "load":
                return await loader.load(item)
            case "load_many":
                [value] = await loader.load_many([item])
            case "stream":
                [(_, value)] = [pair async for pair in loader.stream([item])]
            case "load_or_value":
                value = loader.load_or_value(item)
        return await value if inspect.isawaitable(value) else value

    return read


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    # The seam between the engine and the loop: one virtual clock then serves every loop.
    find_new = current._new_runtime

    def on_virtual_time():
        runtime = find_new()
        if runtime is not None:
            runtime.now, runtime.call_later = clock.now, clock.call_later
        return runtime

    monkeypatch.setattr(current, "_new_runtime", on_virtual_time)
    return clock


@pytest.fixture
def open_loader(request, opened_loaders):
    """`await open_loader(callback, **options)`: a loader that is closed when the test ends."""
    if pytest_asyncio.is_async_test(request.node):
        request.getfixturevalue("_closing_on_asyncio")

    async def open_loader(request_data, **options):
        opened_loaders.append(DataLoader(request_data, **options))
        return await opened_loaders[-1].__aenter__()

    return open_loader


@pytest.fixture
def opened_loaders():
    return []


@pytest.fixture
async def _closing_on_asyncio(opened_loaders):
    yield
    await _close(opened_loaders)


async def _close(loaders):
    for job in list(Job.unfinished):
        job.cancel()
    for loader in loaders:
        await loader.aclose()
    await settle()
    Job.unfinished.clear()
