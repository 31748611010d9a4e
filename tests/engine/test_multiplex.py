"""Without multiplexing each item goes alone, and the answers are the same."""

import pytest

from dataloader import DataLoader, MultiplexUnsupported, NotFound, State
from tests.engine.kit import Source, settle, start

VARIABLE = "DATALOADER_MULTIPLEX"


class Refusing(Source):
    refuses = True

    async def __call__(self, items, emit):
        if self.refuses and len(items) > 1:
            self.batches.append(list(items))
            raise MultiplexUnsupported
        await super().__call__(items, emit)


@pytest.mark.parametrize(
    ("text", "argument", "on"),
    [(text, None, True) for text in ("1", "true", "ON", "Yes", "")]
    + [(text, None, False) for text in ("0", "False", "off", "NO")]
    + [("0", True, True), ("1", False, False), ("nonsense", False, False)],
)
async def test_the_argument_wins_then_the_environment_at_construction(
    open_loader, source, monkeypatch, text, argument, on
):
    monkeypatch.setenv(VARIABLE, text)
    loader = await open_loader(source, multiplex=argument)
    monkeypatch.setenv(VARIABLE, "0" if on else "1")
    assert await loader.load_many([1, 2]) == ["v1", "v2"]
    assert source.batches == ([[1, 2]] if on else [[1], [2]])
    assert loader.stats().multiplexing is on


def test_a_bad_setting_is_named(source, monkeypatch):
    monkeypatch.setenv(VARIABLE, "maybe")
    with pytest.raises(ValueError, match=f"{VARIABLE}.*maybe"):
        DataLoader(source)


async def test_single_calls_are_shared_and_limited(open_loader, held):
    loader = await open_loader(held, multiplex=False, max_concurrency=2)
    await start(lambda: loader.load_many([1, 2, 3, 1]))
    await start(lambda: loader.load_many([2, 3]))
    assert held.batches == [[1], [2]]
    await held.calls[1].answer()
    assert held.batches == [[1], [2], [3]]


@pytest.mark.parametrize("multiplex", [True, False])
async def test_both_routes_give_the_same_answers(open_loader, multiplex):
    error, sent = OSError(), []

    async def request_data(items, emit):
        sent.append(items)
        emit(1, None)
        emit.error(3, error)

    async def request_one(item):
        sent.append(item)
        if item != 1:
            raise NotFound(item) if item == 2 else error

    loader = await open_loader(
        request_data, request_one=request_one, multiplex=multiplex, key=str, on_missing=str
    )
    assert await loader.load_many([1, 2, 3], return_exceptions=True) == [None, "2", error]
    assert [loader.state(i) for i in (1, 2, 3)] == [State.LOADED, State.MISSING, State.FAILED]
    assert sent == ([[1, 2, 3]] if multiplex else [1, 2, 3])


async def test_not_found_about_another_item_is_a_failure(open_loader, source):
    async def request_one(item):
        raise NotFound("another")

    loader = await open_loader(source, request_one=request_one, multiplex=False)
    with pytest.raises(NotFound, match="another"):
        await loader.load(1)
    assert loader.state(1) is State.FAILED


async def test_only_the_unsettled_items_are_resent(open_loader, held):
    singles = []

    async def request_one(item):
        singles.append(item)
        return "single"

    loader = await open_loader(held, request_one=request_one)
    job = await start(lambda: loader.load_many([1, 2, 3]))
    held.calls[0].emit(2, "batch")
    await held.calls[0].fail(MultiplexUnsupported())
    assert await job.result() == ["single", "batch", "single"]
    assert (held.batches, singles, loader.stats().errors) == ([[1, 2, 3]], [1, 3], 0)


@pytest.mark.parametrize("limit", [1, 16])
async def test_it_logs_once_and_no_further_batch_goes_whole(open_loader, caplog, limit):
    source = Refusing()
    loader = await open_loader(source, max_batch_size=2, max_concurrency=limit)
    assert await loader.load_many(range(6)) == [f"v{item}" for item in range(6)]
    assert sorted(source.batches) == [[0], [0, 1], [1], [2], [3], [4], [5]]
    assert (len(caplog.records), loader.stats().multiplexing) == (1, False)


async def test_one_batch_is_tried_again_each_minute(open_loader, clock, caplog):
    source = Refusing()
    loader = await open_loader(source, max_batch_size=2)

    async def whole_batches_after(seconds):
        await clock.advance(seconds)
        loader.clear_all()
        source.batches.clear()
        assert await loader.load_many([1, 2, 3, 4]) == ["v1", "v2", "v3", "v4"]
        assert clock.timers == []
        return [batch for batch in source.batches if len(batch) > 1]

    assert await whole_batches_after(0) == [[1, 2]]
    assert await whole_batches_after(30) == []
    assert await whole_batches_after(45) == [[1, 2]]
    source.refuses = False
    assert await whole_batches_after(30) == []
    assert await whole_batches_after(45) == [[1, 2]]
    assert await whole_batches_after(0) == [[1, 2], [3, 4]]
    assert len(caplog.records) == 1


async def test_a_trial_that_shrank_to_one_item_proves_nothing(open_loader, clock):
    source = Refusing()
    loader = await open_loader(source, max_batch_size=2)
    await loader.load_many([1, 2])
    await clock.advance(75)
    values = loader.load_many([3, 4])
    loader.prime(4, "primed")
    assert await values == ["v3", "primed"]
    await settle()
    assert loader.stats().multiplexing is False


async def test_it_never_tries_a_batch_when_switched_off(open_loader, source, clock):
    loader = await open_loader(source, multiplex=False)
    await clock.advance(1000)
    await loader.load_many([1, 2])
    assert source.batches == [[1], [2]]


@pytest.mark.parametrize(
    ("multiplex", "batches"), [(True, [[1, 2]]), (False, [[1], [2]]), (None, [[1, 2], [1], [2]])]
)
async def test_a_refusal_with_no_way_out_reaches_the_caller(open_loader, multiplex, batches):
    sent, refusal = [], MultiplexUnsupported()

    async def request_data(items, emit):
        sent.append(items)
        raise refusal

    loader = await open_loader(request_data, multiplex=multiplex)
    assert await loader.load_many([1, 2], return_exceptions=True) == [refusal, refusal]
    assert sent == batches
