import pytest

from dataloader import DataLoader, runtime
from tests.engine.kit import Clock, HeldSource, Job, Source, settle
from tests.engine.loops import ASYNCIO_LOOPS


def pytest_asyncio_loop_factories(config, item):
    return ASYNCIO_LOOPS


@pytest.fixture(autouse=True)
def _no_multiplex_setting(monkeypatch):
    monkeypatch.delenv("DATALOADER_MULTIPLEX", raising=False)


@pytest.fixture
def source():
    return Source()


@pytest.fixture
def held():
    return HeldSource()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    # The seam between the engine and the loop: one virtual clock then serves every loop.
    for name in ("now", "call_later"):
        virtual = property(lambda self, name=name: getattr(clock, name), lambda self, real: None)
        monkeypatch.setattr(runtime.Runtime, name, virtual)
    return clock


@pytest.fixture
async def open_loader():
    """`await open_loader(callback, **options)`: a loader that is closed when the test ends."""
    loaders = []

    async def open_loader(request_data, **options):
        loaders.append(DataLoader(request_data, **options))
        return await loaders[-1].__aenter__()

    yield open_loader
    for job in list(Job.unfinished):
        job.cancel()
    for loader in loaders:
        await loader.aclose()
    await settle()
    Job.unfinished.clear()
