"""`read_scalars`, on a real TensorBoard."""

import asyncio
import gc
import re
import threading

import pytest
from aiohttp import web

from dataloader_adapters.tensorboard import TensorBoard, TensorBoardError, read_scalars

from .tensorboard_logs import EXTREME, LONG, exactly, servers_own_answer


def test_a_row_is_a_point(tensorboard):
    columns = read_scalars(tensorboard, run="^special$")
    assert list(columns) == ["run", "tag", "step", "wall_time", "value", "maybe_sampled"]
    assert columns["run"] == ["special"] * 1005
    assert columns["tag"] == ["extreme"] * 5 + ["long"] * 1000
    assert columns["maybe_sampled"] == [False] * 5 + [True] * 1000
    points = zip(columns["wall_time"], columns["step"], columns["value"], strict=True)
    assert exactly(points) == [
        point for series in (EXTREME, LONG) for point in servers_own_answer(tensorboard, series)
    ]


async def test_it_works_where_a_loop_is_running_as_in_a_notebook(tensorboard):
    threads = set(threading.enumerate())
    assert len(read_scalars(tensorboard, tag=re.compile("EXTREME", re.IGNORECASE))["step"]) == 5
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"tag": "absent"}, TensorBoardError, "no tag matches .* choose among"),
        ({"run": "a("}, ValueError, "run is not a valid regular expression"),
        ({"tag": ["a", "b"]}, TypeError, "tag must be one regular expression"),
    ],
)
def test_a_wrong_choice_is_named(tensorboard, options, kind, cause):
    with pytest.raises(kind, match=cause):
        read_scalars(tensorboard, **options)


def test_a_log_folder_is_not_taken_for_a_url(tmp_path):
    with pytest.raises(TypeError, match="the URL of a running TensorBoard"):
        read_scalars(tmp_path)


async def test_a_series_that_vanished_is_a_warning(proxy):
    async def list_one_more(request):
        if request.path.endswith("/tags"):
            return web.json_response({"grid/00": {"wide": {}}, "deleted": {"wide": {}}})

    proxy.intercept = list_one_more
    with pytest.warns(UserWarning, match="wide of deleted"):
        columns = await asyncio.to_thread(read_scalars, proxy.url)
    assert set(columns["run"]) == {"grid/00"}


async def test_a_long_answer_starts_few_collections(proxy):
    proxy.answer(200, text='{"special": ' + str([[1.0, step, 0.5] for step in range(50_000)]) + "}")
    async with TensorBoard(proxy.url) as board:
        before = sum(each["collections"] for each in gc.get_stats())
        assert len(await board.scalars.load(LONG)) == 50_000
        assert sum(each["collections"] for each in gc.get_stats()) - before < 10


@pytest.mark.parametrize("enabled", [True, False])
async def test_the_collector_is_left_as_it_was_found(proxy, enabled):
    proxy.answer(200, text="[1, ")
    (gc.enable if enabled else gc.disable)()
    try:
        async with TensorBoard(proxy.url) as board:
            with pytest.raises(TensorBoardError):
                await board.tags()
        assert gc.isenabled() is enabled
    finally:
        gc.enable()
