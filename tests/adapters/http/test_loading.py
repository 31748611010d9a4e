"""`RemoteLoader` against both servers."""

import asyncio
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import aiohttp
import pytest

from dataloader import DataLoader, DataLoaderError, NotFound, Overloaded, State
from dataloader_adapters.http import RemoteLoader, aiohttp_routes, asgi_app

from . import servers
from .servers import anyone, echo_loader, fetch, table_loader


class Pair(NamedTuple):
    run: str
    tag: str


class PairCodec:
    def encode(self, pair):
        return "|".join(pair).encode()

    def decode(self, data):
        return Pair(*data.decode().split("|"))


async def outcomes(url, items, **options):
    async with RemoteLoader(url, **options) as remote:
        return await remote.load_many(items, return_exceptions=True)


async def test_items_and_values_keep_their_types(serve, multiplex):
    items = [1, "1", b"1", None, "", "a&b=+ é", 2**80, (1, ("a",)), frozenset({1}), UUID(int=5)]
    items += [Decimal("0.1"), date(2020, 1, 2), datetime(2020, 1, 2, tzinfo=UTC)]
    table = {item: {1: [item, {item}]} for item in items}
    async with serve(table_loader(table)) as url:
        assert repr(await outcomes(url, items, multiplex=multiplex)) == repr([*table.values()])


async def test_a_batch_stays_one_batch_and_streams(serve):
    release, batches = asyncio.Event(), []

    async def slow(items, emit):
        batches.append(items)
        emit(2, "early")
        await release.wait()
        emit(1, "late")

    async def authorize(request, item):
        for _ in range(item * 10):
            await asyncio.sleep(0)
        return True

    async with serve(DataLoader(slow), authorize=authorize) as url, RemoteLoader(url) as remote:
        late, early = remote.load(1), remote.load(2)
        assert await early == "early"
        assert not late.done()
        release.set()
        assert await late == "late"
    assert batches == [[1, 2]]


async def test_denied_looks_like_missing_though_cached(serve, multiplex):
    loader = table_loader({"secret": 1, "open": 2}, on_missing=lambda item: 0)
    loader.prime("secret", 1)
    async with serve(loader, authorize=lambda request, item: item != "secret") as url:
        secret, absent, value = await outcomes(url, ["secret", "x", "open"], multiplex=multiplex)
        assert (type(secret), type(absent), value) == (NotFound, NotFound, 2)
        assert await fetch("GET", f"{url}?item=secret") == await fetch("GET", f"{url}?item=x")


async def test_each_failure_is_alone_and_its_text_stays_on_the_server(serve, multiplex, caplog):
    def parse_item(item):
        if item in ("invalid", "parse"):
            raise (ValueError if item == "invalid" else KeyError)("hunter2")
        return item

    def refuse(name):
        def check(*arguments):
            if arguments[-1] == name:
                raise TimeoutError("hunter2")
            return arguments[-1]

        return check

    async def request_data(items, emit):
        for item in items:
            if item in ("load", "nested"):
                emit.error(item, OSError("hunter2") if item == "load" else NotFound("hunter2"))
            else:
                emit(item, {"good": 1, "odd": ValueError("hunter2")}[item])

    bad = ["invalid", "parse", "authorize", "key", "group", "load", "nested", "odd"]
    loader = DataLoader(request_data, key=refuse("key"), group_by=refuse("group"))
    async with serve(loader, authorize=refuse("authorize"), parse_item=parse_item) as url:
        *errors, good = await outcomes(url, [*bad, "good"], multiplex=multiplex)
        _, records = await fetch("POST", url, json=bad)
    assert good == 1
    assert [type(error) for error in errors] == [DataLoaderError] * len(bad)
    assert "invalid" in str(errors[0])
    assert "codec=" in str(errors[-1])
    assert "hunter2" not in repr([errors, records])
    assert "hunter2" in caplog.text


async def test_overloaded_fails_only_what_does_not_fit(serve):
    async with serve(echo_loader(max_pending=2)) as url, RemoteLoader(url) as remote:
        *values, error = await remote.load_many([1, 2, 3], return_exceptions=True)
        assert (values, type(error)) == ([1, 2], Overloaded)
        assert await remote.load(3) == 3


async def test_parse_item_and_codec_carry_a_class(serve, multiplex):
    options = {"parse_item": Pair._make, "codec": PairCodec()}
    async with serve(echo_loader(), **options) as url:
        items = [Pair("a", "b"), ("short",)]
        pair, short = await outcomes(url, items, codec=PairCodec(), multiplex=multiplex)
        [mismatch] = await outcomes(url, items[:1], multiplex=multiplex)
        assert await fetch("POST", url, json=items[:1]) == (200, [{"index": 0, "encoded": "YXxi"}])
    assert repr(pair) == "Pair(run='a', tag='b')"
    assert "invalid" in str(short)
    assert "same codec=" in str(mismatch)


async def test_key_and_group_by_on_both_sides(serve, multiplex):
    batches = []
    async with serve(echo_loader(batches, key=str.lower, group_by=len)) as url:
        items = [{"id": name} for name in ("a", "A", "bb", "a")]
        options = {"key": lambda item: item["id"], "group_by": lambda item: item["id"] == "bb"}
        values = await outcomes(url, items, multiplex=multiplex, **options)
    assert [value.lower() for value in values] == ["a", "a", "bb", "a"]
    assert sorted(map(len, batches)) == [1, 1]


async def test_an_item_that_cannot_be_sent_fails_alone(serve, multiplex):
    async with serve(echo_loader()) as url:
        error, value = await outcomes(url, [object(), 1], multiplex=multiplex)
    assert (type(error), value) == (TypeError, 1)
    assert "key=" in str(error)


async def test_too_many_items_are_split(serve):
    batches = []
    async with serve(echo_loader(batches), max_items=3) as url:
        # One at a time, or the server would join halves that arrive together.
        assert await outcomes(url, range(10), max_concurrency=1) == list(range(10))
    assert sorted(map(len, batches)) == [2, 2, 3, 3]


async def test_halving_skips_an_item_that_cannot_be_sent(serve):
    async with serve(echo_loader(), max_body=100) as url:
        unsendable, large = await outcomes(url, [object(), "b" * 200])
    assert type(unsendable) is TypeError
    assert "413" in str(large)


async def test_an_item_too_large_for_any_body_fails_alone(serve):
    items = ["a" * 60, "b" * 3_000_000, "c" * 60, "d" * 60]
    async with serve(echo_loader(), max_body=100) as url:
        first, error, *rest = await outcomes(url, items)
    assert [first, *rest] == [items[0], *items[2:]]
    assert "413" in str(error)
    assert "100 bytes" in str(error)


@pytest.mark.parametrize("slash", ["", "/"])
async def test_mounted_in_fastapi(slash, multiplex):
    def authorize(scope, item):
        return (b"x-token", b"t") in scope["headers"] and b"key=k" in scope["query_string"]

    async with servers.serve("fastapi", echo_loader(), authorize=authorize) as url:
        options = {"headers": {"X-Token": "t"}, "multiplex": multiplex}
        assert await outcomes(f"{url}{slash}?key=k", [1, 2], **options) == [1, 2]
        assert (await fetch("GET", f"{url}/other?item=1"))[0] == 404


async def test_a_given_session_stays_open(serve):
    async with (
        serve(echo_loader(), max_items=1) as url,
        aiohttp.ClientSession(raise_for_status=True) as session,
    ):
        async with RemoteLoader(url, session=session, on_missing=len) as remote:
            assert await remote.load_many([1, "absent"]) == [1, 6]
            assert remote.state("absent") is State.MISSING
        assert not session.closed


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: asgi_app(echo_loader()), "authorize"),
        (lambda: asgi_app(echo_loader(), authorize=None), "authorize"),
        (lambda: aiohttp_routes("/x", echo_loader(), authorize=anyone), "DataLoader"),
        (lambda: asgi_app(echo_loader(), authorize=anyone, max_items=0), "max_items"),
        (lambda: asgi_app(echo_loader(), authorize=anyone, max_body=None), "max_body"),
        (lambda: asgi_app(echo_loader(), authorize=anyone, parse_item=fetch), "parse_item"),
        (lambda: RemoteLoader("localhost:8000"), "whole HTTP URL"),
        (lambda: RemoteLoader("http://127.0.0.1", codec="json"), "codec"),
        (lambda: RemoteLoader("http://127.0.0.1", request_one=len), "request_one"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build()
