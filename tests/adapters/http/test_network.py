"""Proxies, cut streams, and clients that leave or lag."""

import asyncio
import logging
from contextlib import asynccontextmanager

import aiohttp
import msgpack
import pytest
from aiohttp import web
from yarl import URL

from dataloader import DataLoader, DataLoaderError, Retry, State, codec
from dataloader_adapters.http import RemoteLoader

from .servers import echo_loader, eventually, run_aiohttp

MSGPACK = {"content-type": "application/vnd.msgpack; version=1"}
ACCEPT = {"accept": "application/msgpack"}


def record(index, value):
    return msgpack.packb({"index": index, "value": codec.encode(value)})


@asynccontextmanager
async def get_only_proxy(upstream, status):
    methods = []

    async def forward(request):
        methods.append(request.method)
        if request.method != "GET":
            return web.Response(status=status)
        # It drops the request's headers too, as some do.
        async with aiohttp.request("GET", URL(upstream).with_query(request.query)) as reply:
            return web.Response(body=await reply.read(), content_type=reply.content_type)

    async with run_aiohttp([web.route("*", "/", forward)]) as url:
        yield url, methods


@pytest.mark.parametrize("status", [405, 501])
async def test_a_get_only_proxy_gives_the_same_answers(serve, status):
    async with (
        serve(echo_loader()) as upstream,
        get_only_proxy(upstream, status) as (url, methods),
        RemoteLoader(url, on_missing=len) as remote,
    ):
        assert await remote.load_many([1, (b"\xff", 2), "absent"]) == [1, (b"\xff", 2), 6]
        assert await remote.load(4) == 4
    assert methods == ["POST", "GET", "GET", "GET", "GET"]


@pytest.mark.parametrize(
    ("status", "response", "cause"),
    [
        (403, {}, "403"),
        (404, {}, "404"),
        (429, {}, "429"),
        (503, {}, "503"),
        (302, {"headers": {"location": "/login"}}, "redirects"),
        (200, {"text": "<p>Log in", "content_type": "text/html"}, "text/html"),
        (200, {"headers": {"content-type": "application/msgpack; version=2"}}, "version=2"),
        (200, {"headers": MSGPACK, "body": b"\xc1"}, "broken record"),
        (200, {"headers": MSGPACK, "body": record(-1, 0)}, "broken record"),
        (200, {"headers": MSGPACK, "body": msgpack.packb({"index": 0})}, "broken record"),
    ],
)
async def test_other_answers_fail_the_batch(status, response, cause):
    seen = []

    async def answer(request):
        seen.append(request.method)
        return web.Response(status=status, **response)

    async with run_aiohttp([web.route("*", "/{path:.*}", answer)]) as origin:
        url = URL(origin).with_user("me").with_password("hunter2").with_query(t="hunter2")
        async with RemoteLoader(str(url)) as remote:
            errors = await remote.load_many([1, 2], return_exceptions=True)
            assert remote.state(2) is State.FAILED
    assert seen == ["POST"]
    assert all(isinstance(error, DataLoaderError) and cause in str(error) for error in errors)
    assert "hunter2" not in repr(errors)


async def test_no_server_is_an_error_that_retry_takes(unserved_url):
    async with RemoteLoader(unserved_url, retry=Retry(backoff=0)) as remote:
        with pytest.raises(DataLoaderError, match="cannot connect"):
            await remote.load(1)
        assert remote.stats().retries == 2


@pytest.mark.parametrize("tail", [b"", record(1, "b")[:-1]], ids=["between", "within"])
@pytest.mark.parametrize("dropped", [True, False], ids=["dropped", "ended"])
async def test_a_cut_stream_fails_what_is_unsettled(tail, dropped):
    cut = asyncio.Event()

    async def handle(request):
        response = web.StreamResponse(headers=MSGPACK)
        await response.prepare(request)
        await response.write(record(0, "a") + tail)
        await cut.wait()
        if dropped:
            request.transport.abort()
        return response

    async with run_aiohttp([web.post("/", handle)]) as url, RemoteLoader(url) as remote:
        first, second = remote.load(1), remote.load(2)
        assert await first == "a"
        cut.set()
        with pytest.raises(DataLoaderError, match="broke off"):
            await second
        assert (remote.state(1), remote.state(2)) == (State.LOADED, State.FAILED)


async def test_a_client_that_leaves_cancels_only_the_servers_wait(serve, caplog):
    release, fetched = asyncio.Event(), []

    async def slow(items, emit):
        fetched.extend(items)
        await release.wait()
        emit.many((item, item) for item in items)

    loader = DataLoader(slow, max_batch_size=2, max_concurrency=1)
    async with serve(loader) as url, RemoteLoader(url) as stays:
        async with RemoteLoader(url) as leaves:
            given_up = leaves.load_many([1, 2, 3])
            await eventually(lambda: fetched)
            shared = stays.load(1)
            await eventually(lambda: loader.stats().coalesced)
            given_up.cancel()
        await eventually(lambda: loader.stats().pending == 2)
        release.set()
        assert await shared == 1
    assert (fetched, loader.peek(2)) == ([1, 2], 2)
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []


async def test_a_client_that_leaves_during_its_upload_is_no_error(serve, caplog):
    async with serve(echo_loader()) as url:
        address = URL(url)
        reader, writer = await asyncio.open_connection(address.host, address.port)
        head = "Host: x\r\nContent-Length: 9\r\nExpect: 100-continue"
        writer.write(f"POST {address.path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b"100" in await reader.readline()
        writer.write(b"[1,")
        writer.close()
        await writer.wait_closed()
        async with RemoteLoader(url) as remote:
            assert await remote.load(1) == 1
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []


async def test_a_slow_reader_holds_back_the_encoding(serve):
    class Megabytes:
        encoded = 0

        def encode(self, value):
            self.encoded += 1
            return bytes(1 << 20)

        decode = len

    megabytes = Megabytes()
    async with serve(echo_loader(), codec=megabytes) as url:
        async with aiohttp.request("POST", url, json=[*range(64)], headers=ACCEPT) as response:
            await response.content.readexactly(1)
            async with RemoteLoader(url, codec=megabytes) as other:
                for item in range(5):  # the server has had its turns, and serves others
                    assert await other.load(item) == 1 << 20
            assert megabytes.encoded < 32  # the rest of the slack is the kernel's buffers
            assert len(await response.content.read()) > 64 << 20
        assert megabytes.encoded == 64 + 5
