import asyncio
from contextvars import ContextVar
from dataclasses import dataclass

import anyio
import pytest

from dataloader import DataLoader, LoaderClosed
from dataloader_adapters.scope import ASGIMiddleware, Loaders, aiohttp_middleware, loader

user = ContextVar("user", default=None)
on_both_loops = pytest.mark.parametrize("backend", ["asyncio", "trio"])


async def whoami(items, emit):
    emit.many((item, user.get()) for item in items)


class Two(Loaders):
    def __init__(self, callback=whoami, kind=DataLoader):
        self.callback, self.kind = callback, kind

    @loader
    def first(self):
        return self.kind(self.callback)

    @loader
    def second(self):
        return self.kind(self.callback)

    @loader
    def derived(self):
        first = self.first

        async def shout(items, emit):
            emit.many([(item, (await first.load(item)).upper()) for item in items])

        return DataLoader(shout)


@on_both_loops
def test_a_loader_is_built_once_in_the_context_of_entry(backend):
    async def main():
        user.set("ada")
        async with Two() as scope:
            user.set("a resolver's own")
            assert await scope.derived.load(1) == "ADA"
            assert scope.first is scope.first
        with pytest.raises(LoaderClosed):
            scope.first.load(1)
        with pytest.raises(LoaderClosed, match=r"Two\.second was used after"):
            scope.second  # noqa: B018

    anyio.run(main, backend=backend)


async def test_current_is_the_innermost_of_its_class():
    @dataclass(frozen=True)
    class Other(Loaders):
        tenant: str

    async with Two() as outer, Other("a") as other:
        async with Two() as inner, Other("a") as equal:
            assert Two.current() is inner
            assert Loaders.current() is equal
        assert Two.current() is outer
        assert Other.current() is other
    with pytest.raises(LookupError, match="no Two is current"):
        Two.current()


async def test_a_task_that_outlives_its_scope_never_gets_the_outer_one():
    async def late():
        return await Two.current().first.load(1)

    async with Two():
        async with Two():
            task = asyncio.create_task(late())
        with pytest.raises(LoaderClosed):
            await task


async def test_clear_all_reaches_every_loader():
    async with Two() as scope:
        scope.first.prime(1, "a")
        scope.second.prime(1, "b")
        scope.clear_all()
        assert (scope.first.peek(1), scope.second.peek(1)) == (None, None)


class Stubborn:
    """Two calls, each of which ends only after both were cancelled, and when allowed to."""

    def __init__(self):
        self.both_running, self.both_cancelled, self.may_end = (anyio.Event() for _ in range(3))
        self.running, self.cancelled, self.ended = [], [], []

    async def call(self, items, emit):
        self.running += items
        if len(self.running) == 2:
            self.both_running.set()
        try:
            await anyio.sleep_forever()
        finally:
            self.cancelled += items
            if len(self.cancelled) == 2:
                self.both_cancelled.set()
            with anyio.CancelScope(shield=True):
                await self.may_end.wait()
            self.ended += items

    async def start(self, scope):
        scope.first.load(1)
        scope.second.load(2)
        await self.both_running.wait()

    async def release(self):
        await self.both_cancelled.wait()
        await anyio.wait_all_tasks_blocked()
        self.may_end.set()


@on_both_loops
@pytest.mark.parametrize("by_aclose", [False, True])
def test_closing_waits_inside_a_cancelled_cancel_scope(backend, by_aclose):
    async def main():
        calls = Stubborn()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(calls.release)
            with anyio.CancelScope() as cancellation:
                async with Two(calls.call) as scope:
                    await calls.start(scope)
                    cancellation.cancel()
                    await (scope.aclose() if by_aclose else anyio.sleep_forever())
            assert sorted(calls.ended) == [1, 2]

    anyio.run(main, backend=backend)


async def test_closing_waits_though_its_task_is_cancelled_meanwhile():
    calls = Stubborn()

    async def request():
        async with Two(calls.call) as scope:
            await calls.start(scope)

    task = asyncio.create_task(request())
    await calls.both_cancelled.wait()
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0)
    await anyio.wait_all_tasks_blocked()
    assert not task.done()
    calls.may_end.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert sorted(calls.ended) == [1, 2]


async def test_a_failure_to_close_is_raised_once_all_have_closed():
    class Failing(DataLoader):
        async def aclose(self):
            await super().aclose()
            raise OSError("no goodbye")

    calls = Stubborn()
    releasing = asyncio.create_task(calls.release())
    with pytest.raises(OSError, match=r"no goodbye\nanother loader failed"):
        async with Two(calls.call, Failing) as scope:
            await calls.start(scope)
    assert sorted(calls.ended) == [1, 2]
    with pytest.raises(LookupError):
        Two.current()
    await releasing


async def test_misuse_names_its_cause():
    scope = Two(kind=lambda callback: None)
    with pytest.raises(RuntimeError, match="before its scope was entered"):
        scope.first  # noqa: B018
    async with scope:
        with pytest.raises(TypeError, match=r"Two\.first must return a DataLoader, not NoneType"):
            scope.first  # noqa: B018
    with pytest.raises(RuntimeError, match="a new one for each request"):
        await scope.__aenter__()
    with pytest.raises(TypeError, match="whoami is async"):
        loader(whoami)
    with pytest.raises(TypeError, match="takes no arguments"):
        Loaders("session")
    with pytest.raises(TypeError, match="must derive from Loaders"):
        type("Plain", (), {"users": loader(lambda self: None)})().users  # noqa: B018
    for factory in Two(), whoami:
        with pytest.raises(TypeError, match="factory must be a plain function"):
            aiohttp_middleware(factory)
    with pytest.raises(TypeError, match="factory must give a Loaders instance, not None"):
        await ASGIMiddleware(None, lambda scope: None)({"type": "http"}, None, None)


async def test_cancelling_the_close_of_a_single_loader_still_waits_for_its_call():
    started, unwinding, release, ended = (asyncio.Event() for _ in range(4))

    async def slow_to_end(items, emit):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            unwinding.set()
            await release.wait()
            ended.set()

    async def request():
        async with Two(slow_to_end) as scope:
            scope.first.load(1).add_done_callback(lambda load: load.exception())
            await started.wait()

    running = asyncio.create_task(request())
    await unwinding.wait()
    running.cancel()
    for _ in range(10):
        await asyncio.sleep(0)
    assert not running.done()
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert ended.is_set()
