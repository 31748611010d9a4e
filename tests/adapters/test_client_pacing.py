"""What both clients do with a server that asks them to wait or to send less."""

import asyncio
import copy
import time
from contextlib import asynccontextmanager
from email.utils import formatdate
from typing import NamedTuple

import pytest
from aiohttp import web

from dataloader import (
    BlockingLoader,
    Breaker,
    DataLoaderError,
    LoaderClosed,
    Rate,
    Retry,
    RetryAfter,
)
from dataloader_adapters._client.retry_after import seconds_asked
from dataloader_adapters._demo_source import DemoSource
from dataloader_adapters.http import RemoteLoader
from dataloader_adapters.tensorboard import Series, TensorBoard, TensorBoardError, read_scalars

from .http.servers import echo_loader, eventually, serve
from .proxy import Proxy

SERIES = [Series(f"run-{number:02}", "train/loss") for number in range(8)]
NOON = "Sun, 06 Nov 1994 12:00:00 GMT"


class Client(NamedTuple):
    proxy: Proxy
    build: type

    @asynccontextmanager
    async def open(self, built=None, **options):
        async with built or self.build(self.proxy.url, **options) as entered:
            yield getattr(entered, "scalars", entered)


@pytest.fixture
async def board_proxy():
    async with DemoSource(runs=8, points=2, latency=0) as source, Proxy(source.url) as proxy:
        yield proxy


@pytest.fixture(params=["remote", "tensorboard"])
async def client(request, board_proxy):
    if request.param == "tensorboard":
        yield Client(board_proxy, TensorBoard)
    else:
        async with serve("uvicorn", echo_loader()) as url, Proxy(url) as proxy:
            yield Client(proxy, RemoteLoader)


def refuse(proxy, status, headers=None, *, requests=(1,)):
    """Answer the requests with these numbers so. Returns the times at which all arrive."""
    arrivals = []

    async def intercept(request):
        arrivals.append(time.monotonic())
        if len(arrivals) in requests:
            return web.Response(status=status, headers=headers)

    proxy.intercept = intercept
    return arrivals


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("120", 120),
        (" 0 ", 0),
        ("1.5", 1.5),
        ("Sun, 06 Nov 1994 12:00:30 GMT", 30),
        ("Sunday, 06-Nov-94 12:00:30 GMT", 30),
        ("Sun Nov  6 12:00:30 1994", 30),
        ("Sun, 06 Nov 1994 13:00:30 +0100", 30),
        *[(text, None) for text in ("", "soon", "-1", "nan", "inf", "1e9", "²", "9" * 400)],
        ("Sun, 36 Nov 1994 12:00:30 GMT", None),
        ("Sun, 06 Nov 99999999999999999999 12:00:30 GMT", None),
    ],
)
def test_the_headers_spellings(text, seconds):
    assert seconds_asked({"Retry-After": text, "Date": NOON}) == seconds


def test_a_date_is_read_by_our_clock_if_the_server_shows_none():
    assert 90 < seconds_asked({"Retry-After": formatdate(time.time() + 100, usegmt=True)}) <= 100


@pytest.mark.parametrize("multiplex", [True, False], ids=["post", "get"])
@pytest.mark.parametrize("status", [429, 503])
async def test_a_wait_is_kept_and_is_no_failure(client, status, multiplex):
    arrivals = refuse(client.proxy, status, {"Retry-After": "0.05"})
    options = {"multiplex": multiplex, "max_concurrency": 1, "breaker": Breaker(failures=1)}
    async with client.open(**options) as loader:
        assert len(await loader.load_many(SERIES[:2])) == 2
        assert (loader.stats().errors, loader.stats().retries) == (0, 0)
    assert len(arrivals) == (2 if multiplex else 3)
    assert arrivals[1] - arrivals[0] >= 0.049


async def test_a_date_that_has_passed_is_no_wait(client):
    arrivals = refuse(client.proxy, 503, {"Retry-After": NOON})
    async with client.open() as loader:
        await loader.load(SERIES[0])
    assert len(arrivals) == 2


@pytest.mark.parametrize("header", ["3600", "Sun, 06 Nov 1994 13:00:00 GMT"])
async def test_too_long_a_wait_fails_at_once_as_a_busy_server_does(client, header):
    arrivals = refuse(client.proxy, 429, {"Retry-After": header, "Date": NOON})
    async with client.open(retry=Retry()) as loader:
        with pytest.raises(RetryAfter, match=r"status 429.*a wait of 3600 s") as caught:
            await loader.load(SERIES[0])
    assert len(arrivals) == 1
    assert isinstance(caught.value, ConnectionError)
    assert isinstance(caught.value, TensorBoardError) == (client.build is TensorBoard)
    assert copy.copy(caught.value).seconds == 3600


@pytest.mark.parametrize(("status", "header"), [(429, "soon"), (502, "1"), (500, "1")])
async def test_any_other_header_is_ignored(client, status, header):
    refuse(client.proxy, status, {"Retry-After": header})
    async with client.open() as loader:
        with pytest.raises(DataLoaderError, match=str(status)) as caught:
            await loader.load(SERIES[0])
    assert not isinstance(caught.value, RetryAfter)


async def test_the_listing_waits_too(board_proxy):
    arrivals = refuse(board_proxy, 429, {"Retry-After": "0.05"})
    async with TensorBoard(board_proxy.url) as board:
        assert len(await board.tags()) == 8
    assert arrivals[1] - arrivals[0] >= 0.049


async def test_the_listing_keeps_to_the_limits_given(board_proxy):
    arrivals = refuse(board_proxy, 429, {"Retry-After": "5"}, requests=(2,))
    rate = Rate(calls=1, per=0.05)
    async with TensorBoard(board_proxy.url, rate=rate, max_retry_after=1) as board:
        started = time.monotonic()
        await board.scalars.load(SERIES[0])
        with pytest.raises(TensorBoardError, match="a wait of 5 s"):
            await board.tags()
    assert arrivals[1] - started >= 0.049


async def test_closing_ends_the_listings_wait(board_proxy):
    arrivals = refuse(board_proxy, 429, {"Retry-After": "50"})
    async with TensorBoard(board_proxy.url) as board:
        listing = asyncio.create_task(board.tags())
        await eventually(lambda: arrivals)
    with pytest.raises(LoaderClosed):
        await listing


async def test_an_export_waits_at_each_of_its_requests(board_proxy):
    arrivals = refuse(board_proxy, 429, {"Retry-After": "0"}, requests=(1, 3, 5))
    columns = await asyncio.to_thread(read_scalars, board_proxy.url, tag="train/loss")
    assert (len(columns["value"]), len(arrivals)) == (16, 6)


@pytest.mark.parametrize("status", [413, 400])
@pytest.mark.parametrize(
    "split_on", [DataLoaderError, [DataLoaderError], lambda error: "status 400" in str(error)]
)
async def test_a_users_split_on_splits(client, split_on, status):
    arrivals = refuse(client.proxy, status)
    async with client.open(split_on=split_on) as loader:
        assert len(await loader.load_many(SERIES)) == 8
        assert (loader.stats().splits, loader.stats().batches, len(arrivals)) == (1, 3, 3)


@pytest.mark.parametrize("split_on", [None, (), KeyError, {KeyError}, lambda error: False])
async def test_a_users_split_on_leaves_the_clients_own(client, split_on):
    refuse(client.proxy, 413)
    async with client.open(split_on=split_on, breaker=Breaker(failures=1)) as loader:
        assert len(await loader.load_many(SERIES)) == 8


@pytest.mark.parametrize("build", [RemoteLoader, TensorBoard])
@pytest.mark.parametrize("split_on", [413, "413", [413], int, ValueError(), asyncio.sleep])
def test_a_bad_split_on_is_refused_by_name(build, split_on, unserved_url):
    with pytest.raises(TypeError, match="split_on"):
        build(unserved_url, split_on=split_on)


async def test_a_closed_client_can_be_entered_again(client):
    built = client.build(client.proxy.url)
    for _ in range(3):
        async with client.open(built) as loader:
            await loader.load(SERIES[0])
        with pytest.raises(LoaderClosed):
            loader.load(SERIES[0])
    assert len(client.proxy.seen) == 3


def test_plain_with_points_to_what_works(unserved_url):
    with pytest.raises(RuntimeError, match="BlockingLoader"), RemoteLoader(unserved_url):
        pass
    with BlockingLoader(RemoteLoader(unserved_url)) as remote, pytest.raises(ConnectionError):
        remote.load(1)


async def test_a_closed_board_lists_nothing_until_it_is_entered_again(board_proxy):
    board = TensorBoard(board_proxy.url)
    for _ in range(2):
        async with board:
            assert len(await board.tags()) == 8
        with pytest.raises(RuntimeError, match="async with"):
            await board.tags()


async def test_background_and_ahead_reach_the_loader(client):
    async def backlog():
        for series in SERIES[4:] * 2:
            yield series

    async with client.open(max_batch_size=1, max_concurrency=1) as loader:
        behind = loader.load_many(SERIES[:3], background=True)
        await loader.load(SERIES[3])
        assert not behind.done()
        await behind
        streamed = [item async for item, _ in loader.stream(backlog(), ahead=2, background=True)]
        assert sorted(streamed) == sorted(SERIES[4:] * 2)
        await loader.refresh(background=True)
