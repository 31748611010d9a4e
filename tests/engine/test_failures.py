"""However a callback ends, each of its items ends as a value, missing or failed."""

import pytest

from dataloader import DataLoaderError, NotFound, State
from tests.engine.kit import Source, settle, start


async def test_a_batch_fails_once_and_the_next_load_succeeds(open_loader, held):
    loader = await open_loader(held, max_concurrency=1)
    loads = [loader.load(1), loader.load(1), loader.load_many([1, 2])]
    jobs = [await start(lambda load=load: load) for load in loads]
    error = OSError("down")
    await held.calls[0].fail(error)
    assert [job.error for job in jobs] == [error] * 3
    again = await start(lambda: loader.load_many([1, 2]))
    await held.calls[1].answer()
    assert await again.result() == ["v1", "v2"]
    assert held.batches == [[1, 2], [1, 2]]


async def test_a_caller_can_try_again_the_moment_it_hears_of_the_failure(open_loader, held):
    loader = await open_loader(held)

    async def persist():
        try:
            return await loader.load(1)
        except OSError:
            return await loader.load(1)

    job = await start(persist)
    held.calls[0].emit.error(1, OSError())
    await settle()
    await held.calls[0].finish()
    await held.calls[1].answer()
    assert await job.result() == "v1"
    assert held.batches == [[1], [1]]


async def test_a_failure_spares_what_was_emitted_and_other_batches(open_loader, held):
    loader = await open_loader(held, max_batch_size=2)
    job = await start(lambda: loader.load_many([1, 2, 3], return_exceptions=True))
    error = OSError()
    held.calls[0].emit(2, "v2")
    await held.calls[0].fail(error)
    await held.calls[1].answer()
    assert await job.result() == [error, "v2", "v3"]
    await start(lambda: loader.load_many([1, 2, 3]))
    assert held.batches == [[1, 2], [3], [1]]


async def test_load_many_raises_the_earliest_failure_and_the_rest_carry_on(open_loader, held):
    loader = await open_loader(held, max_batch_size=2, max_concurrency=1, cancel_abandoned=True)
    job = await start(lambda: loader.load_many([1, 2, 3]))
    earliest = OSError()
    held.calls[0].emit.error(2, earliest)
    await settle()
    assert job.error is earliest
    await held.calls[0].fail(ValueError())
    await held.calls[1].answer()
    assert loader.peek(3) == "v3"
    assert held.batches == [[1, 2], [3]]


async def test_a_failed_refetch_leaves_the_held_value(open_loader, held):
    loader = await open_loader(held)
    loader.prime(1, "old")
    await start(lambda: loader.refresh([1]))
    await held.calls[0].fail(OSError())
    assert (await loader.load(1), loader.state(1)) == ("old", State.LOADED)
    assert held.batches == [[1]]


async def test_a_callback_that_cannot_be_called_fails_its_items(open_loader):
    async def takes_no_emit(items):
        pass

    loader = await open_loader(takes_no_emit, max_concurrency=1, max_batch_size=1)
    job = await start(lambda: loader.load_many([1, 2], return_exceptions=True))
    assert [type(outcome) for outcome in await job.result()] == [TypeError, TypeError]


class Abort(BaseException):
    pass


@pytest.mark.parametrize("kind", [StopIteration, StopAsyncIteration, Abort])
@pytest.mark.parametrize("how", ["raised", "emitted"])
async def test_an_error_that_would_end_a_caller_arrives_as_a_cause(open_loader, kind, how):
    error = kind()

    async def fail(items, emit):
        if how == "raised":
            raise error
        emit.error(1, error)

    loader = await open_loader(fail)
    for work in (lambda: loader.load(1), lambda: anext(loader.stream([1]))):
        job = await start(work)
        assert isinstance(job.error, (DataLoaderError, RuntimeError))
        assert job.error.__cause__ is error


async def test_an_exception_that_no_item_can_receive_is_logged(open_loader, held, caplog):
    loader = await open_loader(held, name="users")
    job = await start(lambda: loader.load(1))
    error = OSError()
    held.calls[0].emit(1, "v1")
    await held.calls[0].fail(error)
    assert await job.result() == "v1"
    [record] = caplog.records
    assert record.exc_info[1] is error
    assert "users" in record.getMessage()


async def test_an_exception_that_callers_receive_is_not_logged(open_loader, held, caplog):
    loader = await open_loader(held)
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(OSError())
    assert isinstance(job.error, OSError)
    assert caplog.records == []


async def test_an_item_never_emitted_is_missing_and_that_is_remembered(open_loader):
    source = Source(absent=[1])
    loader = await open_loader(source)
    for ask in (loader.load, loader.load_or_value, lambda item: loader.load_many([item, 2])):
        with pytest.raises(NotFound, match="1") as caught:
            await ask(1)
        assert caught.value.item == 1
    assert isinstance(caught.value, LookupError)
    assert isinstance(caught.value, DataLoaderError)
    await settle()
    missing, value = await loader.load_many([1, 2], return_exceptions=True)
    assert (type(missing), value) == (NotFound, "v2")
    assert source.batches == [[1], [2]]


async def test_on_missing_makes_one_value_for_each_fetch(open_loader):
    source = Source(absent=[1, 2])
    loader = await open_loader(source, on_missing=lambda item: [item])
    early = loader.load(1)
    values = await loader.load_many([1, 2, 3])
    assert values == [[1], [2], "v3"]
    assert values[0] is await early is await loader.load(1) is loader.peek(1)
    assert loader.load_or_value(1) is values[0]
    assert loader.state(1) is State.MISSING
    assert source.batches == [[1, 2, 3]]


async def test_on_missing_that_raises_fails_that_item_alone(open_loader):
    loader = await open_loader(Source(absent=[0, 1]), on_missing=lambda item: 1 // item)
    error, *values = await loader.load_many([0, 1, 2], return_exceptions=True)
    assert (type(error), values) == (ZeroDivisionError, [1, "v2"])
    assert loader.state(0) is State.FAILED


async def test_on_missing_does_not_hide_a_failure(open_loader, held):
    loader = await open_loader(held, on_missing=lambda item: None)
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(OSError())
    assert isinstance(job.error, OSError)
