"""`max_cache_bytes=` bounds the cache by what `sizeof=` says of each value."""

import random

import pytest

from dataloader import DataLoader, State
from tests.engine.kit import Source, settle, start
from tests.engine.store_kit import load, world_fixture  # noqa: F401


@pytest.fixture
def sized(source):
    """Item n's value is n bytes long."""
    source.value_of = bytes
    return source


def kept(loader):
    return [item for item in range(20) if loader.state(item) is State.LOADED]


async def test_the_least_recently_used_go_until_the_value_fits(open_loader, sized):
    loader = await open_loader(sized, sizeof=len, max_cache_bytes=10)
    await loader.load_many([1, 2, 3, 4])
    assert (kept(loader), loader.stats().bytes) == ([1, 2, 3, 4], 10)
    await loader.load(1)
    await loader.load(5)
    assert (kept(loader), loader.stats().bytes) == ([1, 4, 5], 10)


async def test_a_larger_value_is_delivered_and_evicts_nothing(open_loader, sized, read):
    loader = await open_loader(sized, sizeof=len, max_cache_bytes=10)
    await loader.load(10)
    assert await read(loader, 11) == await read(loader, 11) == bytes(11)
    assert (kept(loader), sized.batches) == ([10], [[10], [11], [11]])


async def test_a_larger_value_does_not_leave_the_old_one_in_place(open_loader, sized):
    loader = await open_loader(sized, sizeof=len, max_cache_bytes=10)
    loader.prime(11, b"old")
    await loader.refresh()
    assert (loader.peek(11), loader.stats().bytes) == (None, 0)


async def test_a_view_shows_a_value_that_is_not_kept(open_loader, sized):
    loader = await open_loader(sized, sizeof=len, max_cache_bytes=1)
    async with loader.watch([2]) as view:
        await view.settled()
        assert ((await anext(view)).value, kept(loader)) == (bytes(2), [])


async def test_the_bound_on_entries_holds_too(open_loader, sized):
    loader = await open_loader(sized, sizeof=len, max_cache_bytes=99, max_cache_size=2)
    await loader.load_many([1, 2, 3])
    assert (kept(loader), loader.stats().bytes) == ([2, 3], 5)


async def test_a_missing_item_and_a_voided_fetch_add_nothing(open_loader, held):
    loader = await open_loader(held, sizeof=len, max_cache_bytes=10)
    loader.prime(1, b"old")
    await start(lambda: loader.refresh([1, 2]))
    loader.clear(2)
    await held.calls[0].answer({2: b"void"})
    assert (loader.state(1), loader.stats().bytes) == (State.MISSING, 0)


async def test_values_from_a_store_are_measured_and_large_ones_are_stored(world, sized):
    await load(await world.remote(sized, sizeof=len, max_cache_bytes=1), 4, 5, 6)
    loader = await world.local(source := Source(), sizeof=len, max_cache_bytes=11)
    await load(loader, 4, 5, 6)
    assert (kept(loader), loader.stats().bytes, source.batches) == ([5, 6], 11, [])


@pytest.mark.parametrize("sizeof", [lambda value: 1 / 0, lambda value: -1, lambda value: None])
async def test_a_value_that_cannot_be_measured_is_delivered_and_logged(
    open_loader, source, caplog, sizeof
):
    loader = await open_loader(source, sizeof=sizeof, max_cache_bytes=10)
    assert (await loader.load(1), kept(loader)) == ("v1", [])
    await settle()
    assert ["sizeof" in record.getMessage() for record in caplog.records] == [True]


async def test_no_size_is_guessed(open_loader, sized):
    measuring, plain = await open_loader(sized, sizeof=len), await open_loader(sized)
    for loader in (measuring, plain):
        await loader.load_many([3, 4])
    assert (measuring.stats().bytes, plain.stats().bytes) == (7, 0)


@pytest.mark.parametrize("eviction", ["lru", "s3fifo"])
@pytest.mark.parametrize("max_cache_size", [3, 100])
def test_the_total_is_right_and_within_the_bound_after_any_change(eviction, max_cache_size):
    chance = random.Random(1)
    loader = DataLoader(
        Source(), sizeof=len, max_cache_bytes=20, max_cache_size=max_cache_size, eviction=eviction
    )
    with loader:
        for step in range(3_000):
            item, value = chance.randrange(12), bytes(chance.choice([0, 1, 2, 5, 9, 20, 21]))
            match chance.randrange(5):
                case 0:
                    loader.clear(item) if step % 50 else loader.clear_all()
                case 1 | 2:
                    loader.load(item).result()
                case _:
                    loader.prime(item, value, force=True)
                    assert loader.peek(item) == (value if len(value) <= 20 else None)
            stats = loader.stats()
            assert stats.bytes == sum(len(loader.peek(item, b"")) for item in range(12)) <= 20
            assert stats.size <= max_cache_size
