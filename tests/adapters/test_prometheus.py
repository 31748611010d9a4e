import asyncio
import gc
import weakref

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from dataloader import Breaker, DataLoader, RetryAfter
from dataloader_adapters.prometheus import instrument


async def echo(items, emit):
    emit.many(zip(items, items, strict=True))


@pytest.fixture
def registry():
    return CollectorRegistry()


def sample(registry, metric, loader="users", **labels):
    return registry.get_sample_value(f"dataloader_{metric}", {"loader": loader, **labels})


def items(registry):
    return [sample(registry, "items_total", result=each) for each in ("hit", "coalesced", "miss")]


async def serve_request(registry):
    loader = instrument(DataLoader(echo, name="users"), registry=registry)
    await loader.load_many([1, 2, 2])
    await loader.load(1)  # After the last call, so no event follows it.
    return loader


async def test_sizes_durations_and_hits(registry):
    loader = instrument(DataLoader(echo, name="users"), registry=registry)
    assert instrument(loader, registry=registry) is loader
    await loader.load_many([*range(70), 0])
    await loader.load_many([1, 2])
    assert items(registry) == [2, 1, 70]
    assert sample(registry, "batch_size_sum") == 70
    assert [sample(registry, "batch_size_bucket", le=le) for le in ("8.0", "64.0")] == [1, 2]
    assert sample(registry, "call_duration_seconds_count", outcome="ok") == 2


async def test_pending_adds_up_and_returns_to_zero(registry):
    release = asyncio.Event()

    async def held(batch, emit):
        await release.wait()
        await echo(batch, emit)

    loads = [
        instrument(DataLoader(held, name="users"), registry=registry).load_many(range(count))
        for count in (2, 3)
    ]
    gc.collect()
    assert sample(registry, "pending_items") == 5
    release.set()
    await asyncio.gather(*loads)
    del loads
    gc.collect()
    assert sample(registry, "pending_items") == 0


async def test_a_failure_is_counted_without_its_item(registry):
    async def fail(batch, emit):
        raise ValueError(batch)

    loader = instrument(DataLoader(fail), registry=registry)
    await loader.load_many(["s3cret"], return_exceptions=True)
    assert sample(registry, "call_duration_seconds_count", "unnamed", outcome="error") == 1
    assert b"s3cret" not in generate_latest(registry)


async def test_dropped_loaders_are_freed_and_stay_counted(registry):
    loaders = [await serve_request(registry) for _ in range(50)]
    assert items(registry) == [50, 50, 100]
    for loader in loaders:
        await loader.load(1)
    references = [weakref.ref(loader) for loader in loaders]
    del loaders, loader
    await asyncio.sleep(0)
    gc.collect()
    assert [reference() for reference in references] == [None] * 50
    assert items(registry) == [100, 50, 100]


async def test_nothing_piles_up_while_nobody_scrapes(registry):
    async def objects_after(requests):
        for _ in range(requests):
            await serve_request(registry)
        gc.collect()
        await serve_request(registry)
        return len(gc.get_objects())

    before = await objects_after(10)
    assert await objects_after(1000) - before < 200


async def test_counters_only_rise_under_a_scraping_thread(registry):
    await serve_request(registry)

    async def traffic():
        for _ in range(1000):
            await serve_request(registry)

    serving, seen = asyncio.create_task(traffic()), []
    while not serving.done():
        seen.append(await asyncio.to_thread(sample, registry, "items_total", result="hit"))
    await serving
    assert seen == sorted(seen)
    assert items(registry) == [1001, 1001, 2002]


async def test_registries_are_independent(registry):
    other = CollectorRegistry()
    await instrument(await serve_request(registry), registry=other).load(9)
    assert [sample(each, "batch_size_count") for each in (registry, other)] == [2, 1]


def test_no_registry_is_refused():
    with pytest.raises(TypeError, match="registry must be a CollectorRegistry"):
        instrument(DataLoader(echo), registry=None)


async def test_waits_and_splits_outlive_their_loader(registry):
    pauses = [RetryAfter(0.02)]

    async def picky(batch, emit):
        if pauses:
            raise pauses.pop()
        if 3 in batch:
            raise ValueError
        await echo(batch, emit)

    loader = instrument(DataLoader(picky, name="users", split_on=ValueError), registry=registry)
    assert sample(registry, "splits_total") == 0
    await loader.load_many(range(4), return_exceptions=True)
    waited = loader.stats().waited
    assert waited > 0.01
    del loader
    await asyncio.sleep(0)
    gc.collect()
    for _ in range(2):
        assert sample(registry, "waited_seconds_total") == waited
        assert sample(registry, "splits_total") == 2


async def test_the_breaker_shows_its_state(registry):
    async def fail(batch, emit):
        raise OSError

    def states(name):
        return [
            sample(registry, "breaker_state", name, state=state)
            for state in ("closed", "open", "half_open")
        ]

    def build(name, **options):
        return instrument(DataLoader(fail, name=name, **options), registry=registry)

    shared = Breaker(failures=1, reset=3600)
    loaders = [build("a", breaker=shared), build("a", breaker=shared), build("plain")]
    loaders.append(build("b", breaker=Breaker(failures=1, reset=0)))
    assert states("a") == states("b") == [1, 0, 0]
    for loader in loaders:
        await loader.load_many([1], return_exceptions=True)
    assert [states("a"), states("b"), states("plain")] == [[0, 1, 0], [0, 0, 1], [None] * 3]


async def test_cached_bytes_add_up_and_fall(registry):
    loaders = [
        instrument(DataLoader(echo, name="users", sizeof=len), registry=registry) for _ in range(2)
    ]
    for loader in loaders:
        await loader.load_many(["ab", "cde"])
    assert sample(registry, "cache_bytes") == 10
    loaders[0].clear("ab")
    assert sample(registry, "cache_bytes") == 8
