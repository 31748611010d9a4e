"""Callbacks run in a copy of the loader's context, never in a caller's."""

from contextvars import ContextVar, copy_context

import pytest

from dataloader import MultiplexUnsupported
from tests.engine.kit import start

user = ContextVar("user", default="nobody")


async def read_user(item):
    seen = user.get()
    user.set("an earlier call")
    return seen


async def emit_user(items, emit):
    emit.many(dict.fromkeys(items, await read_user(None)))


async def refuse(items, emit):
    user.set("the refused call")
    raise MultiplexUnsupported


async def load_as_ada(loader, items):
    async def load():
        user.set("ada")
        values = await loader.load_many(items)
        assert user.get() == "ada"
        return values

    return await (await start(load)).result()


@pytest.mark.parametrize(
    ("callback", "options"),
    [
        (emit_user, {}),
        (emit_user, {"max_batch_size": 1}),
        (emit_user, {"max_batch_size": 1, "max_concurrency": 1}),
        (emit_user, {"multiplex": False}),
        (refuse, {"request_one": read_user}),
    ],
)
async def test_a_call_sees_neither_its_caller_nor_other_calls(open_loader, callback, options):
    user.set("builder")
    loader = await open_loader(callback, **options)
    user.set("set after building")
    assert await load_as_ada(loader, [1, 2]) == ["builder", "builder"]
    await loader.refresh()
    assert await loader.load_many([1, 2]) == ["builder", "builder"]


async def test_a_batch_sent_by_a_timer_does_not_see_its_caller(open_loader, clock):
    loader = await open_loader(emit_user, batch_window=1)
    user.set("ada")
    value = loader.load(1)
    await clock.advance(1)
    assert await value == "nobody"


async def test_a_given_context_is_used_and_left_unchanged(open_loader):
    context = copy_context()
    context.run(user.set, "service")
    loader = await open_loader(emit_user, context=context, max_batch_size=1)
    assert await load_as_ada(loader, [1, 2]) == ["service", "service"]
    assert context[user] == "service"


async def test_on_missing_does_not_see_the_caller(open_loader, source):
    source.absent = {1}
    loader = await open_loader(source, on_missing=lambda item: user.get())
    assert await load_as_ada(loader, [1]) == ["nobody"]


async def test_a_nested_call_does_not_see_the_callback_that_asked(open_loader):
    async def derive(items, emit):
        user.set("the outer call")
        emit(1, await inner.load(1))

    inner = await open_loader(emit_user)
    assert await load_as_ada(await open_loader(derive), [1]) == ["nobody"]
