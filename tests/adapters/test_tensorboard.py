"""Loading from a real TensorBoard, compared with its own answers for single runs."""

import asyncio
import math

import aiohttp
import pytest
from aiohttp import web

from dataloader import LoaderClosed, MultiplexUnsupported, NotFound
from dataloader_adapters.tensorboard import Point, Series, TensorBoard

from .tensorboard_logs import (
    AWKWARD,
    EXTREME,
    EXTREME_POINTS,
    GRID,
    LONG,
    WIDE,
    exactly,
    servers_own_answer,
)

both_routes = pytest.mark.parametrize("multiplex", [True, False], ids=["post", "get"])


async def assert_loads_whole(board, tensorboard, wanted):
    loaded = await board.scalars.load_many(wanted)
    assert [exactly(points) for points in loaded] == [
        servers_own_answer(tensorboard, series) for series in wanted
    ]


async def test_tags_lists_every_series_in_order(tensorboard):
    async with TensorBoard(tensorboard) as board:
        tags = await board.tags()
    listed = [Series(run, tag) for run in tags for tag in tags[run]]
    assert listed == sorted([*GRID, *WIDE, *AWKWARD, EXTREME, LONG])


async def test_four_tags_by_fifty_runs_take_four_posts(proxy, tensorboard):
    async with TensorBoard(proxy.url) as board:
        await assert_loads_whole(board, tensorboard, GRID)
    assert proxy.batch_sizes() == [50, 50, 50, 50]
    assert len(proxy.seen) == 4


async def test_a_post_holds_at_most_64_runs(proxy, tensorboard):
    async with TensorBoard(proxy.url) as board:
        await assert_loads_whole(board, tensorboard, WIDE)
    assert sorted(proxy.batch_sizes()) == [6, 64]


async def test_a_wider_selection_asks_only_for_new_runs(proxy):
    async with TensorBoard(proxy.url) as board:
        await board.scalars.load_many(WIDE[:2])
        await board.scalars.load_many(WIDE[:3])
    assert [seen.runs for seen in proxy.seen] == [["grid/00", "grid/01"], ["grid/02"]]


@both_routes
async def test_awkward_names_and_values_arrive_unchanged(tensorboard, multiplex):
    async with TensorBoard(tensorboard, multiplex=multiplex) as board:
        await assert_loads_whole(board, tensorboard, [*AWKWARD, EXTREME, LONG])
        points = await board.scalars.load(EXTREME)
    assert all(type(point) is Point for point in points)
    assert [point.step for point in points] == [step for step, _ in EXTREME_POINTS]
    assert math.isnan(points[1].value)
    assert [points[2].value, points[3].value] == [math.inf, -math.inf]


@both_routes
@pytest.mark.parametrize(
    "absent",
    [Series("nobody", "wide"), Series("special", "wide"), Series("\udcff", "wide"), Series("", "")],
)
async def test_a_missing_series_is_not_found_and_spares_its_batch(tensorboard, multiplex, absent):
    async with TensorBoard(tensorboard, multiplex=multiplex) as board:
        missing, found = await board.scalars.load_many([absent, WIDE[0]], return_exceptions=True)
    assert isinstance(missing, NotFound)
    assert missing.item == absent
    assert exactly(found) == servers_own_answer(tensorboard, WIDE[0])


@both_routes
async def test_a_plain_pair_is_a_series(tensorboard, multiplex):
    async with TensorBoard(tensorboard, multiplex=multiplex) as board:
        points = await board.scalars.load(tuple(LONG))
        assert await board.scalars.load(LONG) is points


@pytest.mark.parametrize("item", ["ab", Series(1, "wide")])
async def test_anything_else_is_refused(tensorboard, item):
    async with TensorBoard(tensorboard) as board:
        with pytest.raises(TypeError, match=r"Series\(run, tag\)"):
            await board.scalars.load(item)


@pytest.mark.parametrize("status", [403, 404, 405, 501])
async def test_a_refused_post_falls_back_to_gets_and_stays_there(proxy, tensorboard, status):
    proxy.answer(status, only="POST", text="Not found")
    async with TensorBoard(proxy.url) as board:
        await assert_loads_whole(board, tensorboard, WIDE[:5])
        await assert_loads_whole(board, tensorboard, AWKWARD)
    assert proxy.series_requests() == {"POST": 1, "GET": 5 + len(AWKWARD)}


async def test_insisting_on_multiplexing_shows_the_refusal(proxy):
    proxy.answer(405, only="POST")
    async with TensorBoard(proxy.url, multiplex=True) as board:
        with pytest.raises(MultiplexUnsupported, match="405"):
            await board.scalars.load_many(WIDE[:2])


@pytest.mark.parametrize(
    ("options", "requests"),
    [({}, {"GET": 3}), ({"multiplex": None}, {"GET": 3}), ({"multiplex": True}, {"POST": 1})],
)
async def test_a_colab_url_means_gets_unless_overruled(proxy, options, requests):
    async with TensorBoard(f"{proxy.url}/?tensorboardColab=true", **options) as board:
        await board.scalars.load_many(WIDE[:3])
    assert proxy.series_requests() == requests


async def test_a_form_that_is_too_large_is_split(proxy, tensorboard):
    async def limit_forms(request):
        return web.Response(status=413) if len(proxy.seen[-1].runs) > 3 else None

    proxy.intercept = limit_forms
    async with TensorBoard(proxy.url) as board:
        await assert_loads_whole(board, tensorboard, WIDE[:10])
    assert sorted(proxy.batch_sizes()) == [2, 2, 3, 3, 5, 5, 10]


async def test_a_single_run_that_is_too_large_goes_by_get(proxy, tensorboard):
    proxy.answer(413, only="POST")
    async with TensorBoard(proxy.url) as board:
        wanted = [Series("nobody", "wide"), WIDE[0]]
        missing, found = await board.scalars.load_many(wanted, return_exceptions=True)
    assert isinstance(missing, NotFound)
    assert exactly(found) == servers_own_answer(tensorboard, WIDE[0])
    assert proxy.series_requests() == {"POST": 3, "GET": 2}


async def test_loader_options_reach_the_loader(proxy):
    async with TensorBoard(proxy.url, max_batch_size=4, max_concurrency=1) as board:
        await board.scalars.load_many(WIDE[:14])
    assert proxy.batch_sizes() == [4, 4, 4, 2]


@pytest.mark.parametrize("option", ["group_by", "request_one"])
def test_options_that_the_routes_dictate_are_refused(unserved_url, option):
    with pytest.raises(TypeError, match=option):
        TensorBoard(unserved_url, **{option: print})


async def test_a_given_session_is_used_and_left_open(proxy):
    async with aiohttp.ClientSession(headers={"X-Mine": "1"}, raise_for_status=True) as session:
        async with TensorBoard(proxy.url, session=session, multiplex=False) as board:
            with pytest.raises(NotFound):
                await board.scalars.load(Series("nobody", "wide"))
        assert not session.closed
    assert proxy.seen[0].headers["X-Mine"] == "1"


async def test_use_before_opening_says_how_to_open(unserved_url):
    with pytest.raises(RuntimeError, match="async with"):
        await TensorBoard(unserved_url).tags()


async def test_leaving_ends_a_request_in_flight(proxy):
    arrived = asyncio.Event()

    async def hang(request):
        arrived.set()
        await asyncio.Event().wait()

    proxy.intercept = hang
    async with TensorBoard(proxy.url) as board:
        pending = board.scalars.load(LONG)
        await arrived.wait()
    with pytest.raises(LoaderClosed):
        await pending
