"""Invalidations and refreshes reach the store, other processes and their views."""

import pytest

from dataloader import StoreError, codec
from tests.engine.kit import HeldSource, Source, settle, start
from tests.engine.screen import updates
from tests.engine.store_kit import (
    EVERYTHING,
    MISSING,
    NAME,
    RELEASED,
    change,
    load,
    world_fixture,  # noqa: F401
)


async def test_an_invalidation_reaches_every_loader_of_its_name_and_no_other(world, source):
    loaders = [await world.local(source), await world.local(source), await world.remote(source)]
    stranger = await world.remote(source, name="posts")
    for loader in (*loaders, stranger):
        await load(loader, 1, 2)
    await world.here.operations()
    await loaders[0].invalidate([1])
    assert await world.here.operations() == [("invalidate", [1])]
    assert [(each.peek(1), each.peek(2)) for each in loaders] == [(None, "v2")] * 3
    await loaders[0].invalidate_all()
    assert await world.here.operations() == [("clear", NAME), ("notify", [])]
    assert [each.stats().size for each in (*loaders, stranger)] == [0, 0, 0, 2]


async def test_a_load_during_an_invalidation_does_not_read_the_old_record(world, source):
    loader = await world.local(source)
    await load(loader, 1)
    change(source)
    world.here.hold("invalidate")
    job = await start(lambda: loader.invalidate([1]))
    assert [await load(loader, 1), await load(await world.local(source), 1)] == [["new1"]] * 2
    job.cancel()
    await settle()
    await world.here.release()
    assert await world.here.contents() == {}


async def test_a_process_that_may_have_missed_a_notice_forgets_all(world, source, clock):
    loader, writer = await world.local(source), await world.remote(source)
    await load(loader, 1, 2)
    world.here.failing = {"hear"}
    await writer.invalidate([1])
    await settle()
    world.here.failing = set()
    await clock.advance(1)
    assert (loader.stats().size, world.here.subscriptions, world.here.listeners) == (0, 2, 1)


@pytest.mark.parametrize("keys", [[b"\xc1"], [b""], [7], "other"])
async def test_a_notice_that_cannot_be_read_may_have_meant_anything(world, source, keys):
    loader = await world.local(source)
    await load(loader, 1)
    await world.there.invalidate(NAME, [], codec.encode([1, b"sender", NAME, keys]))
    await settle()
    assert (loader.stats().size, world.here.listeners) == (0, 1)


async def test_the_first_read_waits_for_the_subscription(world, source):
    world.here.hold("listen")
    loader = await world.local(source)
    job = await start(lambda: loader.load(1))
    assert await world.here.operations() == []
    await world.here.release()
    assert (await job.result(), loader.peek(1)) == ("v1", "v1")


@pytest.mark.parametrize("method", ["invalidate", "refresh"])
async def test_a_view_follows_another_process_with_key(world, source, method):
    options = {"key": lambda item: item["id"], "group_by": lambda item: item["shard"]}
    mine, theirs = {"id": 1, "shard": "a"}, {"id": 1, "shard": "b"}
    source.value_of = lambda item: "old"
    loader, writer = await world.local(source, **options), await world.remote(source, **options)
    async with loader.watch([mine]) as view:
        assert (await updates(view))[-1] == (mine, "loaded", "old")
        source.value_of = lambda item: "new"
        await getattr(writer, method)([theirs])
        assert await updates(view) == [(mine, "loaded", "new")]
    assert source.batches == [[mine], [mine if method == "invalidate" else theirs]]
    assert await world.here.contents() == {1: "new"}


async def test_a_notice_for_a_closing_loader_with_a_view_harms_nobody(world, source, caplog):
    closing, writer = await world.local(source), await world.remote(source)
    world.here.hold("write")
    async with closing.watch([1]) as view:
        await view.settled()
        await start(closing.aclose)
        await writer.invalidate([1])
        await settle()
        await world.here.release()
    assert (caplog.messages, world.here.listeners) == ([], 1)


async def test_refresh_goes_to_the_source_writes_and_tells(world, source):
    loader, other = await world.local(source), await world.remote(source)
    await load(other, 1, 2)
    change(source)
    source.absent = {2}
    await loader.refresh([1, 2])
    expected = [("force", [1, 2]), ("write", {1: "new1", 2: MISSING}), ("notify", [])]
    assert await world.here.operations() == expected
    assert (loader.peek(1), await other.load(1), len(source.batches)) == ("new1", "new1", 2)


async def test_refresh_voids_an_older_lease(world, source, held):
    slow = await world.remote(held)
    await start(lambda: slow.load(1))
    world.there.hold("hear")
    await (await world.local(source)).refresh([1])
    await held.calls[0].answer({1: "old"})
    assert (await world.here.contents(), slow.peek(1)) == ({1: "v1"}, None)


@pytest.mark.parametrize("first", ["older", "newer"])
async def test_of_two_refreshes_at_once_the_older_is_kept_nowhere(world, source, first):
    await load(await world.local(source), 1)
    sources = {"older": HeldSource(), "newer": HeldSource()}
    loaders = [await world.local(sources["older"]), await world.remote(sources["newer"])]
    jobs = [await start(lambda loader=loader: loader.refresh([1])) for loader in loaders]
    for which in sorted(sources, key=lambda which: which != first):
        await sources[which].calls[0].answer({1: which})
    assert [await job.result() for job in jobs] == [None, None]
    assert {loader.peek(1) for loader in loaders} <= {None, "newer"}
    assert await world.here.contents() in ({}, {1: "newer"})


async def test_a_refresh_that_another_overtakes_leaves_no_older_value(world, source, held):
    await load(await world.local(source), 1)
    older, newer = await world.local(held), await world.remote(held)
    jobs = []
    for loader in (older, newer):
        await load(loader, 1)
        jobs.append(await start(lambda loader=loader: loader.refresh([1])))
    await held.calls[0].answer({1: "older"})
    await jobs[0].result()
    assert (newer.peek(1), await world.here.contents()) == (None, {})
    await held.calls[1].answer({1: "newer"})
    await jobs[1].result()
    assert (older.peek(1), await world.here.contents()) == (None, {})


async def test_a_refresh_reaches_the_other_versions(world, source):
    loader, other = await world.local(source, version=2), await world.remote(source, version=1)
    await load(other, 1)
    change(source)
    await loader.refresh([1])
    await settle()
    assert await load(other, 1) == ["new1"]


async def test_refreshes_during_a_read_share_one_fetch_from_the_source(world, source):
    await load(await world.remote(source), 1)
    loader = await world.local(source)
    world.here.hold("answer")
    early = await start(lambda: loader.load(1))
    change(source)
    jobs = [await start(lambda: loader.refresh([1])) for _ in range(2)]
    await world.here.release()
    assert [await job.result() for job in (early, *jobs)] == ["v1", None, None]
    assert (source.batches, await world.here.contents()) == ([[1], [1]], {1: "new1"})


async def test_a_refresh_does_not_take_the_answer_of_anothers_fetch(world, source, held, clock):
    slow, loader = await world.remote(held), await world.local(source)
    await start(lambda: slow.load(1))
    await start(lambda: loader.load(1))
    job = await start(lambda: loader.refresh([1]))
    await clock.advance(0.02)
    await held.calls[0].answer({1: "old"})
    await clock.advance(0.1)
    await job.result()
    assert (loader.peek(1), await world.here.contents()) == ("v1", {1: "v1"})


async def test_a_refresh_that_fails_keeps_the_value_everywhere(world, source):
    loader = await world.local(source)
    await load(loader, 1)
    source.value_of = lambda item: 1 / 0
    with pytest.raises(ZeroDivisionError):
        await loader.refresh()
    assert (await world.here.operations())[2:] == [("force", [1]), ("write", {1: RELEASED})]
    assert (loader.peek(1), await world.here.contents()) == ("v1", {1: "v1"})


@pytest.mark.parametrize("answer", [Source(absent=[1]), lambda items, emit: emit(1, object())])
async def test_a_refresh_that_cannot_be_stored_removes_the_old_record(world, source, answer):
    other = await world.remote(source)
    await load(other, 1)
    await (await world.local(answer, missing_ttl=0)).refresh([1])
    assert (await world.here.contents(), other.peek(1)) == ({}, None)


@pytest.mark.parametrize("failing", [EVERYTHING, {"write", "invalidate"}, {"notify", "invalidate"}])
async def test_a_refresh_with_the_store_down_is_made_good_later(world, source, clock, failing):
    loader, other = await world.local(source, max_cache_size=0), await world.remote(source)
    await load(other, 1)
    change(source)
    world.here.failing = failing
    with pytest.raises(StoreError, match="will try again"):
        await loader.refresh([1])
    assert await load(loader, 1) == ["new1"]
    world.here.failing = set()
    await clock.advance(1)
    assert await load(other, 1) == ["new1"]
