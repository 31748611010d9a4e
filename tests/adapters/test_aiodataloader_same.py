"""Every scenario here runs on aiodataloader and on the drop-in, with the same assertions."""

import asyncio
import contextvars
import inspect
import random
from functools import partial
from typing import get_type_hints
from unittest.mock import AsyncMock, patch

import anyio
import pytest

from dataloader_adapters.aiodataloader import DataLoader
from tests.adapters.drop_in_kit import Source, outcomes, turns

Original = pytest.importorskip("aiodataloader").DataLoader
user = contextvars.ContextVar("user", default=None)


@pytest.fixture(params=[Original, DataLoader], ids=["aiodataloader", "drop-in"])
def Loader(request):
    return request.param


def test_the_same_names_and_arguments():
    def public(cls):
        return {name for name in dir(cls) if not name.startswith("_")}

    assert public(Original) - public(DataLoader) == {"do_resolve_reject"}
    for name in ("__init__", "load", "load_many", "clear", "clear_all", "prime"):
        theirs, ours = (inspect.signature(getattr(cls, name)) for cls in (Original, DataLoader))
        assert [(p.name, p.default, p.kind) for p in ours.parameters.values()] == [
            (p.name, p.default, p.kind) for p in theirs.parameters.values()
        ]


async def test_a_subclass_shows_nothing_more_to_code_that_inspects_it():
    """pydantic-resolve, for one, demands a value for each annotation that it finds."""

    async def visible(base):
        class Users(base):
            tenant: str

            async def batch_load_fn(self, keys):
                return keys

        users = Users()
        await users.load(1)
        ancestors = [cls.__name__ for cls in Users.__mro__]
        # `loop` is a property of one class, and an attribute of the other's instances.
        names = set(dir(Users)) - {"do_resolve_reject", "loop"}
        names |= {name for name in dir(users) if not name.startswith(("_", "do_"))}
        return get_type_hints(Users), ancestors, names

    assert await visible(DataLoader) == await visible(Original)


async def test_loads_are_queued_at_the_call_batched_and_cached(Loader):
    source = Source()
    loader = Loader[int, int](source.fetch)
    futures = [loader.load(1), loader.load_many(iter([2, 1, 2])), loader.load(0)]
    assert all(isinstance(future, asyncio.Future) for future in futures)
    await turns()
    assert [future.result() for future in futures] == [1, [2, 1, 2], 0]
    assert loader.load(1).result() == 1
    assert await loader.load_many([3, 2]) == [3, 2]
    assert await loader.load_many([]) == []
    assert await loader.load_many("ab") == ["a", "b"]
    assert source.calls == [[1, 2, 0], [3], ["a", "b"]]
    assert loader.loop is asyncio.get_running_loop()


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [200]),
        ({"max_batch_size": 0}, [200]),
        ({"max_batch_size": 70}, [70, 70, 60]),
        ({"max_batch_size": -1}, [1] * 200),
        ({"batch": False}, [1] * 200),
    ],
)
async def test_batch_sizes_and_no_limit_on_calls_at_once(Loader, options, sizes, monkeypatch):
    monkeypatch.setenv("DATALOADER_MULTIPLEX", "0")
    source = Source(held=True)
    future = Loader(source.fetch, **options).load_many(range(200))
    await turns()
    assert [len(call) for call in source.calls] == sizes
    source.release.set()
    assert await future == list(range(200))


async def test_subclass_attributes_are_read_when_used(Loader):
    class Users(Loader):
        max_batch_size = 2

        def __init__(self):
            super().__init__()
            self._engine = self._loop = self.name = "the application's"
            self.calls = []

        def get_cache_key(self, key):
            return key["id"]

        async def batch_load_fn(self, keys):
            self.calls.append([key["id"] for key in keys])
            return (key["id"] for key in keys)

    users = Users()
    assert await users.load_many({"id": n} for n in (1, 2, 1, 3)) == [1, 2, 1, 3]
    users.max_batch_size, users.cache = 3, False
    await users.load_many([{"id": 1}] * 4)
    assert users.calls == [[1, 2], [3], [1, 1, 1], [1]]
    assert users._engine == users._loop == "the application's"
    with patch.object(users, "batch_load_fn", AsyncMock(return_value=["mock"])):
        assert await users.load({"id": 1}) == "mock"


async def test_load_many_goes_through_an_overridden_load(Loader):
    class Optional(Loader):
        async def load(self, key):
            return None if key is None else await super().load(key)

    assert await Optional(Source().fetch).load_many([1, None]) == [1, None]
    loader = Loader(Source().fetch)
    with patch.object(loader, "load", AsyncMock(return_value="mock")):
        assert await loader.load_many([1]) == ["mock"]


async def test_without_a_cache_duplicates_and_unhashable_keys_pass(Loader):
    source = Source()
    loader = Loader(source.fetch, cache=False).prime(1, "ignored")
    assert await outcomes(loader.load(1), loader.load_many([1, [2], [2]])) == [1, [1, [2], [2]]]
    assert source.calls == [[1, 1, [2], [2]]]


async def test_bad_arguments(Loader):
    source = Source()
    loader = Loader(partial(source.fetch))
    for call in (
        lambda: loader.load(None),
        lambda: loader.load([]),
        lambda: loader.load_many(None),
        lambda: loader.load_many([1, None, 2]),
    ):
        with pytest.raises(TypeError):
            call()
    await turns()
    assert source.calls == [[1]]
    with pytest.raises(AssertionError, match="coroutine"):
        Loader(lambda keys: keys)
    with pytest.raises(AttributeError, match="batch_load_fn"):
        Loader()


async def test_a_returned_or_primed_exception_is_cached(Loader):
    error = KeyError(2)
    source = Source(errors={2: error})
    loader = Loader(source.fetch).prime(3, error)
    for _ in range(2):
        assert await outcomes(*map(loader.load, (1, 2, 3))) == [1, error, error]
        assert await outcomes(loader.load_many([1, 2])) == [error]
    assert await outcomes(loader.clear(2).load_many([1, 2])) == [error]
    assert source.calls == [[1, 2], [2]]


@pytest.mark.parametrize(
    ("first", "raised"), [(OSError(), OSError), (None, TypeError), ([], TypeError)]
)
@pytest.mark.parametrize("cache", [True, False])
async def test_a_failed_batch_fails_alone_and_is_not_cached(Loader, first, raised, cache):
    loader = Loader(AsyncMock(side_effect=[first, ["b"], ["a"]]), max_batch_size=1, cache=cache)
    failure, value = await outcomes(loader.load(1), loader.load(2))
    assert (type(failure), value) == (raised, "b")
    assert await loader.load(1) == "a"


@pytest.mark.parametrize("running", [False, True])
async def test_prime_and_clear_while_a_key_is_awaited(Loader, running):
    source = Source(held=True)
    loader = Loader(source.fetch)
    early = loader.load_many([1, 2])
    if running:
        await source.started.wait()
    assert loader.prime(1, "late").clear(2).prime(2, "new").prime(2, "newer") is loader
    source.release.set()
    assert await early == [1, 2]
    assert await loader.load_many([1, 2]) == [1, "new"]
    assert await loader.clear_all().load(2) == 2


@pytest.mark.parametrize(
    ("options", "seen"),
    [({}, ["ada"]), ({"max_batch_size": 1}, ["ada", "ada"]), ({"batch": False}, ["ada", "bob"])],
)
async def test_a_batch_runs_in_a_copy_of_its_first_callers_context(Loader, options, seen):
    users = []

    async def fetch(keys):
        users.append(user.get())
        user.set("leaked")
        return keys

    async def ask(name):
        user.set(name)
        await loader.load(name)
        return user.get()

    loader = Loader(fetch, **options)
    assert await outcomes(ask("ada"), ask("bob")) == ["ada", "bob"]
    assert users == seen


async def test_no_caller_lends_its_context_to_a_later_batch(Loader):
    source, users = Source(held=True), []

    async def fetch(keys):
        users.append(user.get())
        return await source.fetch(keys)

    loader, futures = Loader(fetch), []
    for name, key in [("ada", 1), ("bob", 1), ("cy", 2), ("di", 3)]:
        user.set(name)
        futures.append(loader.load(key))
        await turns()
    source.release.set()
    assert await outcomes(*futures) == [1, 1, 2, 3]
    assert users == ["ada", "cy", "di"]


@pytest.mark.parametrize("max_batch_size", [None, 1])
async def test_a_batch_keeps_its_context_through_waits_and_timeouts(Loader, max_batch_size):
    async def fetch(keys):
        token = user.set("batch")
        await asyncio.sleep(0)
        try:
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        except TimeoutError:
            seen = user.get()
        user.reset(token)
        return [(seen, user.get())] * len(keys)

    user.set("caller")
    loader = Loader(fetch, max_batch_size=max_batch_size)
    assert await loader.load_many([1, 2]) == [("batch", "caller")] * 2


async def test_anyio_and_debuggers_can_look_into_each_batchs_task(Loader):
    async def fetch(keys):
        with anyio.move_on_after(0) as scope:
            await anyio.sleep_forever()
        [*_, frame] = asyncio.current_task().get_stack()
        return [scope.cancelled_caught and frame.f_lineno > 0]

    async with asyncio.timeout(20):
        assert await Loader(fetch, max_batch_size=1).load_many([1, 2]) == [True, True]


async def test_a_failed_batch_is_evicted_by_its_cache_keys(Loader):
    loader = Loader(AsyncMock(side_effect=[OSError, ["a"]]), get_cache_key=str.lower)
    await outcomes(loader.load("A"))
    assert await loader.load("A") == "a"


async def test_a_batch_may_ask_for_its_own_key_if_it_does_not_wait(Loader):
    later = []

    async def fetch(keys):
        if keys == [1]:
            later.append(loader.load(1))
            return [await loader.load(2) + 10]
        return keys

    loader = Loader(fetch)
    assert await loader.load(1) == await later[0] == 12


async def test_a_cache_map_holds_futures_and_can_be_shared_and_edited(Loader):
    shared, first, second = {}, Source(), Source()
    one, other = Loader(first.fetch, cache_map=shared), Loader(second.fetch, cache_map=shared)
    shared[9] = own = asyncio.get_running_loop().create_future()
    asked = outcomes(one.load(1), other.load_many([1, 2, 9]), shared[1])
    own.set_result("mine")
    assert await asked == [1, [1, 2, "mine"], 1]
    assert {key: future.result() for key, future in shared.items()} == {9: "mine", 1: 1, 2: 2}
    del shared[2]
    assert await one.load(2) == 2
    assert (first.calls, second.calls) == ([[1], [2]], [[2]])


def test_a_loop_that_is_not_running_yet(Loader):
    loop, source = asyncio.new_event_loop(), Source()
    try:
        loader = Loader(source.fetch, loop=loop).prime(0, "primed")
        first = loader.load(1)
        assert loop.run_until_complete(loader.load_many([0, 1, 2])) == ["primed", 1, 2]
        assert first.result() == loader.load(1).result() == 1
        assert source.calls == [[1, 2]]
    finally:
        loop.close()


async def play(loader_class, seed):
    """Random calls, with batches that end in random order. Returns all that can be observed."""
    dice, calls, gates, futures = random.Random(seed), [], [], []

    async def fetch(keys):
        calls.append(keys)
        number = len(calls)
        gates.append(gate := asyncio.Event())
        await gate.wait()
        return [KeyError(key, number) if key == 0 else (key, number) for key in keys]

    cachetools = pytest.importorskip("cachetools")
    loader = loader_class(
        fetch,
        batch=dice.random() < 0.8,
        max_batch_size=dice.choice([None, 2]),
        cache=dice.random() < 0.8,
        get_cache_key=dice.choice([None, lambda key: key % 4]),
        cache_map=dice.choice([None, cachetools.FIFOCache(3)]),
    )
    for step in range(40):
        key, action = dice.randrange(6), dice.randrange(8)
        if action < 2:
            futures.append(loader.load(key))
        elif action == 2:
            # One failure at most, as which of two comes first is a matter of timing.
            futures.append(loader.load_many([key, *dice.choices([1, 2, 3, 5], k=3)]))
        elif action == 3:
            loader.clear(key) if key else loader.clear_all()
        elif action == 4:
            loader.prime(key, step)
        else:
            if gates and action > 5:
                gates.pop(dice.randrange(len(gates))).set()
            await turns()
            calls.append([future.done() for future in futures])
    await turns()
    for gate in gates:
        gate.set()
    return calls, repr(await outcomes(*futures))


async def test_random_programs_see_the_same():
    for seed in range(150):
        assert await play(DataLoader, seed) == await play(Original, seed), seed
