"""Concurrent loads of an item share one fetch."""

import pytest

from dataloader import NotFound
from tests.engine.kit import Job, settle, start


async def test_a_load_joins_the_fetch_that_is_running(open_loader, held):
    loader = await open_loader(held)
    first = await start(lambda: loader.load(1))
    second = await start(lambda: loader.load_many([1, 2]))
    assert held.batches == [[1], [2]]
    for call in held.calls:
        await call.answer()
    assert await first.result() == "v1"
    assert await second.result() == ["v1", "v2"]


async def test_widening_the_set_fetches_only_the_new_items(open_loader, source, clock):
    loader = await open_loader(source)
    await loader.load_many([1, 2])
    await clock.advance(1e6)
    assert await loader.load_many([1, 2, 3, 4]) == ["v1", "v2", "v3", "v4"]
    assert source.batches == [[1, 2], [3, 4]]


async def test_many_callers_of_one_item_share_one_fetch(open_loader, source):
    loader = await open_loader(source)
    jobs = [Job(lambda: loader.load(1)) for _ in range(100)]
    await settle()
    assert [job.value for job in jobs] == ["v1"] * 100
    assert source.batches == [[1]]


async def test_overlapping_requests_send_each_item_once_in_first_asked_order(open_loader, source):
    loader = await open_loader(source)
    first, second, third = loader.load_many([3, 1, 3]), loader.load(2), loader.load_many([2, 1, 0])
    assert await third == ["v2", "v1", "v0"]
    assert await second == "v2"
    assert await first == ["v3", "v1", "v3"]
    assert source.batches == [[3, 1, 2, 0]]


async def test_one_request_mixes_cached_running_and_new_items(open_loader, held):
    loader = await open_loader(held)
    await start(lambda: loader.load_many([1, 2]))
    held.calls[0].emit(1, "v1")
    job = await start(lambda: loader.load_many([3, 2, 1]))
    assert held.batches == [[1, 2], [3]]
    await held.calls[1].answer()
    assert not job.done
    await held.calls[0].answer({2: "v2"})
    assert await job.result() == ["v3", "v2", "v1"]


async def test_every_caller_hears_that_a_shared_item_is_missing(open_loader, held):
    loader = await open_loader(held)
    jobs = [await start(lambda: loader.load(1)) for _ in range(3)]
    await held.calls[0].finish()
    for job in jobs:
        with pytest.raises(NotFound):
            await job.result()
    assert held.batches == [[1]]


async def test_items_with_one_key_are_one_item_and_the_first_asked_is_sent(open_loader, source):
    loader = await open_loader(source, key=lambda item: item["id"])
    first, second, other = {"id": 1, "by": "a"}, {"id": 1, "by": "b"}, {"id": 2}
    values = await loader.load_many([first, other, second])
    assert values[0] is values[2] is await loader.load(second) is loader.peek({"id": 1})
    assert source.batches == [[first, other]]
    assert source.batches[0][0] is first


async def test_the_key_applies_to_emit_too(open_loader, held):
    loader = await open_loader(held, key=int)
    job = await start(lambda: loader.load_many(["1", "2", "3", 1], return_exceptions=True))
    error = OSError()
    held.calls[0].emit(1, "one")
    held.calls[0].emit.error(2, error)
    await held.calls[0].answer({3: "three"})
    assert await job.result() == ["one", error, "three", "one"]
    assert held.batches == [["1", "2", "3"]]


async def test_group_by_on_missing_and_not_found_get_the_item_not_its_key(open_loader, source):
    source.absent = {"01"}
    filled = await open_loader(source, key=int, group_by=len, on_missing=lambda item: item + "?")
    assert await filled.load_many(["01", "2"]) == ["01?", "v2"]
    assert source.batches == [["01"], ["2"]]
    strict = await open_loader(source, key=int)
    with pytest.raises(NotFound) as caught:
        await strict.load("01")
    assert caught.value.item == "01"
