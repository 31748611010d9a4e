"""Misuse is loud, names its likely cause, and leaves the loader working."""

import re

import pytest

from dataloader import ContractError, DataLoader, NotFound, State
from tests.engine.kit import settle, start


@pytest.fixture(params=["emit", "many", "error"])
def settle_item(request):
    return {
        "emit": lambda emit, item: emit(item, "value"),
        "many": lambda emit, item: emit.many([(item, "value")]),
        "error": lambda emit, item: emit.error(item, OSError()),
    }[request.param]


@pytest.mark.parametrize(
    ("item", "message"),
    [(99, "'users'.*99.*not in its batch"), ("1", r"1 \(int\).*'1' \(str\)"), ([1], r"\[1\]")],
)
async def test_emitting_an_item_that_was_not_asked(open_loader, settle_item, item, message):
    async def wrong(items, emit):
        settle_item(emit, item)

    loader = await open_loader(wrong, name="users")
    with pytest.raises(ContractError, match=message):
        await loader.load(1)
    assert loader.stats().size == 0


async def test_emitting_an_item_of_another_running_batch(open_loader, held):
    loader = await open_loader(held, max_batch_size=1)
    job = await start(lambda: loader.load_many([1, 2]))
    with pytest.raises(ContractError, match="not in its batch"):
        held.calls[0].emit(2, "wrong")
    for call in held.calls:
        await call.answer()
    assert await job.result() == ["v1", "v2"]


@pytest.mark.parametrize("key", [None, str])
async def test_emitting_twice_drops_the_item_from_the_cache(open_loader, held, settle_item, key):
    loader = await open_loader(held, key=key)
    await start(lambda: loader.load(7))
    held.calls[0].emit(7, "first row")
    assert await loader.load(7) == "first row"
    with pytest.raises(ContractError, match=r"7 twice.*one list"):
        settle_item(held.calls[0].emit, 7)
    assert loader.state(7) is State.NOT_LOADED
    await start(lambda: loader.load(7))
    assert held.batches == [[7], [7]]


async def test_emitting_after_returning(open_loader, held, settle_item):
    loader = await open_loader(held)
    await start(lambda: loader.load(7))
    await held.calls[0].finish()
    with pytest.raises(ContractError, match="7 after it had returned"):
        settle_item(held.calls[0].emit, 7)
    assert loader.state(7) is State.MISSING


@pytest.mark.parametrize("result", [["v1"], {1: "v1"}, ("v1",), [0], iter(["v1"])])
async def test_returning_values_instead_of_emitting(open_loader, result):
    async def returns(items, emit):
        return result

    loader = await open_loader(returns, on_missing=lambda item: None)
    with pytest.raises(ContractError, match=r"emitted nothing.*emit\(item, value\)"):
        await loader.load(1)
    assert loader.state(1) is State.FAILED


@pytest.mark.parametrize("result", [None, [], {}, [None]])
async def test_returning_no_values_means_that_nothing_was_found(open_loader, result):
    async def returns(items, emit):
        return result

    with pytest.raises(NotFound):
        await (await open_loader(returns)).load(1)


async def test_what_a_callback_returns_after_emitting_is_ignored(open_loader, caplog):
    async def both(items, emit):
        emit(1, "v1")
        return ["row"]

    loader = await open_loader(both, on_missing=lambda item: None)
    assert await loader.load_many([1, 2]) == ["v1", None]
    assert caplog.records == []


@pytest.mark.parametrize("error", ["down", OSError, None])
async def test_emit_error_needs_an_exception_object(open_loader, held, error):
    loader = await open_loader(held)
    job = await start(lambda: loader.load(1))
    with pytest.raises(ContractError, match="exception object"):
        held.calls[0].emit.error(1, error)
    await held.calls[0].answer()
    assert await job.result() == "v1"


@pytest.mark.parametrize("method", ["load_many", "stream"])
@pytest.mark.parametrize("text", ["abc", b"abc"])
async def test_a_bare_string_is_not_a_collection_of_items(open_loader, source, method, text):
    with pytest.raises(TypeError, match="bare"):
        getattr(await open_loader(source), method)(text)


@pytest.mark.parametrize("key", [None, lambda item: item])
async def test_an_unhashable_item_is_refused_at_the_call(open_loader, source, key):
    loader = await open_loader(source, key=key)
    for warm in (False, True):
        if warm:
            loader.prime(0, "v0")
        for method in (loader.load, loader.load_or_value, loader.state, loader.peek):
            with pytest.raises(TypeError, match=r"'id': 1.*key="):
                method({"id": 1})
        for method in (loader.load_many, loader.stream):
            with pytest.raises(TypeError, match=r"'id': 1.*key="):
                method([0, 1, {"id": 1}])
    await settle()
    assert source.batches == []


@pytest.mark.parametrize("option", ["key", "group_by"])
async def test_a_request_whose_key_or_group_raises_queues_nothing(open_loader, source, option):
    loader = await open_loader(source, max_batch_size=1, **{option: lambda item: 1 / item})
    with pytest.raises(ZeroDivisionError):
        loader.load_many([1, 2, 0])
    with pytest.raises(ZeroDivisionError):
        loader.load(0)
    assert await loader.load(3) == "v3"
    assert source.batches == [[3]]


async def test_an_unhashable_group_is_refused_at_the_call(open_loader, source):
    loader = await open_loader(source, group_by=lambda item: [item])
    with pytest.raises(TypeError, match="group_by"):
        loader.load(1)
    assert loader.stats().pending == 0


async def _takes_only_keys(keys):
    return keys


async def _has_a_fault_inside(items, emit):
    len(None)


@pytest.mark.parametrize(
    ("callback", "notes"), [(_takes_only_keys, 1), (lambda keys: keys, 1), (_has_a_fault_inside, 0)]
)
async def test_a_callback_written_for_another_loader_is_told_of_emit(open_loader, callback, notes):
    loader = await open_loader(callback)
    with pytest.raises(TypeError) as caught:
        await loader.load(1)
    assert sum("(items, emit)" in note for note in getattr(caught.value, "__notes__", ())) == notes


@pytest.mark.parametrize(
    ("row", "notes"), [({"id": 1, "name": "a"}, 1), ((1, "a", "b"), 1), (1, 1), ((2, "a"), 0)]
)
async def test_rows_given_to_emit_many_are_told_from_pairs(open_loader, row, notes):
    async def request_data(items, emit):
        emit.many([row])

    loader = await open_loader(request_data)
    with pytest.raises((ContractError, TypeError, ValueError)) as caught:
        await loader.load(1)
    assert sum("pairs" in note for note in getattr(caught.value, "__notes__", ())) == notes


async def test_one_item_and_several_are_not_mixed_up_silently(open_loader, source):
    loader = await open_loader(source)
    with pytest.raises(TypeError, match="use load_many"):
        await loader.load([1, 2])
    for takes_several in (loader.load_many, loader.invalidate, loader.refresh):
        with pytest.raises(TypeError, match=re.escape("write [7] for one item")):
            await takes_several(7)


@pytest.mark.parametrize(
    ("name", "value", "cure"),
    [("retry", 3, "retry=Retry("), ("rate", 10, "rate=Rate("), ("codec", dict, "typed(T)")],
)
def test_a_likely_guess_at_an_option_is_shown_what_to_write(source, name, value, cure):
    with pytest.raises(TypeError, match=re.escape(cure)):
        DataLoader(source, **{name: value})
