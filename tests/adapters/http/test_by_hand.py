"""What curl and a browser send, and what they get."""

import gzip
import math
from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

import aiohttp
import pytest
from aiohttp import web

from dataloader_adapters.http import aiohttp_routes

from .servers import anyone, echo_loader, fetch, run_aiohttp, table_loader


async def test_a_json_body_under_any_label_and_encoding(serve):
    text = '[1.0, ["é", [2]], "absent", 1]\r\n'
    expected = [{"value": 1}, {"value": ["é", [2]]}, {"missing": True}, {"value": 1}]
    batches = []
    async with serve(echo_loader(batches)) as url:
        for label, encoding in [
            ("application/json", "utf-8"),
            ("application/x-www-form-urlencoded", "utf-8-sig"),
            ("text/plain", "utf-16"),
        ]:
            request = {"data": text.encode(encoding), "headers": {"content-type": label}}
            _, records = await fetch("POST", url, **request)
            assert {each.pop("index"): each for each in records} == dict(enumerate(expected))
        assert await fetch("POST", url, json=[]) == (200, [])
    assert repr(batches) == "[[1, ('é', (2,)), 'absent']]"


async def test_a_typed_get(serve):
    typed = {"7": 7, "%227%22": "7", "ada": "ada", "007": "007", "NaN": "NaN", "a+%C3%A9": "a é"}
    typed |= {"[1,%22a%22]": [1, "a"], "": "", "a%26b&utm=%ff": "a&b", "%2541": "%41"}
    async with serve(echo_loader()) as url:
        for text, value in typed.items():
            assert await fetch("GET", f"{url}?item={text}") == (200, [{"index": 0, "value": value}])
        for query in ("", "item=1&item=2", "item=[1,a]", "item=%ff", "packed_item=!"):
            status, [refusal] = await fetch("GET", f"{url}?{query}")
            assert (status, "item" in refusal["error"]) == (400, True)


async def test_the_response_is_labelled(serve):
    async with serve(echo_loader()) as url:
        for accept, label in [
            ("text/html,*/*", "application/json"),
            ("application/x-ndjson", "application/x-ndjson"),
            ("application/x-msgpack", "application/vnd.msgpack"),
        ]:
            async with aiohttp.request("GET", f"{url}?item=1", headers={"accept": accept}) as reply:
                assert reply.headers["content-type"] == f"{label}; version=1"
                assert reply.headers["cache-control"] == "no-store"
        for method in ("PUT", "DELETE", "HEAD"):
            async with aiohttp.request(method, url) as reply:
                assert reply.status == 405


async def test_a_drivers_values_in_json(serve):
    row = [time(1, 30), timedelta(minutes=-1.5), type("DriverUUID", (UUID,), {})(int=7)]
    async with serve(table_loader({0: row})) as url:
        _, records = await fetch("POST", url, json=[0])
    assert records == [{"index": 0, "value": ["01:30:00", -90.0, str(UUID(int=7))]}]


async def test_values_that_json_cannot_hold(serve):
    odd = [math.nan, -math.inf, b"\xff", Decimal("1.10"), date(2020, 1, 2), {1}, "\ud800\n"]
    table = {0: odd, 1: {1: 0, None: 0, (1, "a"): 0}, 2: {1: 0, "1": 0}, 3: object()}
    async with serve(table_loader(table)) as url:
        _, records = await fetch("POST", url, json=[*table])
    assert records == [
        {"index": 0, "value": ["NaN", "-Infinity", "/w==", "1.10", "2020-01-02", [1], "\ud800\n"]},
        {"index": 1, "value": {"1": 0, "null": 0, '[1, "a"]': 0}},
        {"index": 2, "error": "unencodable"},
        {"index": 3, "error": "unencodable"},
    ]


async def chunks(*parts):
    for part in parts:
        yield part


async def test_refusals_name_the_cause(serve):
    packed = {"content-type": "application/msgpack"}
    zipped = {"content-encoding": "gzip"}
    async with serve(echo_loader(), max_body=10_000, max_items=2) as url:
        for body, headers, status, cause in [
            (b"[1,2,3]", {}, 413, "too many items"),
            (b"\xdd\xff\xff\xff\xff", packed, 413, "too many items"),
            (b"[[" + b"0," * 4_096 + b"0]]", {}, 413, "too many parts"),
            (b"\x91\xdc\x10\x00" + b"\x90" * 4_096, packed, 413, "too many parts"),
            (b" " * 10_001, {}, 413, "10000 bytes"),
            (chunks(*[b" " * 1_000] * 11), {}, 413, "10000 bytes"),
            (gzip.compress(b" " * 5_000_000), zipped, 415, "compressed"),
            (b"", {}, 400, "not JSON"),
            (b"[1,\n'a']", {}, 400, "line 2, column 1"),
            (b'{"items": [1]}', {}, 400, "JSON array"),
            (b'[1, {"id": 1}]', {}, 400, "item 1"),
            (b"[" * 9_000, {}, 400, "too deep"),
            (b"[" * 40 + b"]" * 40, {}, 400, "too deep"),
            (b"\x91" * 9_000, packed, 400, "too deep"),
            (b"\x92\x01", packed, 400, "cut short"),
            (b"\x91\x01", {}, 400, "Content-Type"),
            (b"[1]", {"accept": "application/x-ndjson; version=2"}, 400, "version 1"),
        ]:
            got, [refusal] = await fetch("POST", url, data=body, headers=headers)
            assert (got, cause in refusal["error"]) == (status, True), refusal
        exactly_the_limit = chunks(b"[1", b" " * 9_997, b"]")
        assert await fetch("POST", url, data=exactly_the_limit) == (200, [{"index": 0, "value": 1}])


@pytest.mark.parametrize(("body", "status"), [("[1]", 200), ("[1]" + " " * 9, 413)])
async def test_a_body_that_a_middleware_has_read(body, status):
    @web.middleware
    async def read_first(request, handler):
        await request.read()
        return await handler(request)

    routes = aiohttp_routes(echo_loader(), "/", authorize=anyone, max_body=5)
    async with run_aiohttp(routes, middlewares=[read_first]) as url:
        assert (await fetch("POST", url, data=chunks(body.encode())))[0] == status
