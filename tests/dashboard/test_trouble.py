"""The dashboard with failing sources, odd data and bad requests."""

import math
import re
import signal
import socket
import subprocess
import sys
from contextlib import AsyncExitStack

import aiohttp
import pytest

from benchmarks import tensorboard_server
from dataloader_adapters._demo_source import DemoSource
from examples.dashboard.server import serve
from tests.commands import ROOT
from tests.dashboard.kit import button, chart, expect, last_values, settled, toggle
from tests.ports import reserved_port

pytestmark = pytest.mark.asyncio(loop_scope="package")

COMMAND = [sys.executable, "-W", "error", "-m", "examples.dashboard"]
ODD_NAMES = ["<img src=x>", "__proto__", "a+b c&d=e", "constructor", "hasOwnProperty"]


async def test_a_failing_source_keeps_the_curves_and_recovers(page, proxy):
    proxy.answer(503)
    await toggle(page, "run-09").check()
    await settled(page, curves=32, requests=9)
    await expect(last_values(page, "eval/loss").last).to_have_text("failed")
    proxy.answer(503, only="POST")
    await button(page, "Refresh").click()
    await settled(page, curves=32, requests=14)
    await expect(page.get_by_role("alert")).to_contain_text("503")
    await expect(page.locator(".outdated")).to_have_count(32)
    proxy.intercept = None
    await button(page, "Refresh").click()
    await settled(page, curves=36, requests=19)
    await expect(page.locator("#problem:visible, .error:visible, .outdated")).to_have_count(0)


async def test_a_source_that_stops_is_named(visit):
    async with AsyncExitStack() as running:
        source = await running.enter_async_context(DemoSource(runs=2, latency=0))
        with socket.socket() as reserved:
            async with serve(source.url) as url:
                page = await visit(url)
                await settled(page, curves=8, requests=5)
                await running.aclose()
                reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                reserved.bind(("127.0.0.1", int(source.url.rpartition(":")[2])))
                await button(page, "Refresh").click()
                await expect(page.get_by_role("alert")).to_contain_text("cannot connect")
                await expect(page.locator(".curve")).to_have_count(8)


async def test_a_source_that_is_down_at_the_start(visit, proxy):
    proxy.answer(502)
    async with serve(proxy.url) as url:
        page = await visit(url)
        await expect(page.get_by_role("alert")).to_contain_text("502")
        proxy.intercept = None
        await button(page, "Refresh").click()
        await settled(page, curves=32, requests=6)


async def test_the_page_reconnects_with_its_choices(visit, source):
    port = reserved_port()
    async with serve(source.url, port=port) as url:
        page = await visit(url)
        await toggle(page, "run-00").uncheck()
    await expect(page.get_by_role("alert")).to_contain_text("Reconnecting")
    async with serve(source.url, port=port):
        await settled(page, curves=28, requests=5)
        await expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize(
    "values",
    [[0], [5, 5], [math.nan], [-1.7e308, 1.7e308], [1.7e308], [0, 5e-324], [1, 1 + 2e-16, 1]],
    ids=str,
)
async def test_extreme_values_get_axes(visit, source, values):
    points = [(0, 2**62 + step, value) for step, value in enumerate(values)]
    source.curves = {"run": {"tag": points}}
    async with serve(source.url) as url:
        page = await visit(url)
        await expect(page.locator(".curve, .dots, .not-finite")).to_have_count(1)
        assert not re.search("NaN|Infinity|∞", await page.locator("svg").inner_html())
        labels = await page.locator("[text-anchor=end]").all_text_contents()
        assert 2 <= len(labels) == len(set(labels)) <= 9


async def test_odd_names_and_nan_from_a_real_tensorboard(visit, tmp_path):
    broken = list(enumerate([1, 2, math.nan, 3, math.inf, 4, 5, math.nan]))
    for number, run in enumerate(ODD_NAMES):
        tags = {tag: [(0, -1), (1, number)] for tag in ODD_NAMES}
        tensorboard_server.write_run(tmp_path / run, tags | ({} if number else {"nan": broken}))
    with tensorboard_server.serve(tmp_path, *tensorboard_server.LOADED_BEFORE_SERVING) as board:
        async with serve(board) as url:
            page = await visit(url)
            await settled(page, curves=26, requests=7)
            await expect(page.locator("#runs .name")).to_have_text(ODD_NAMES)
            for tag in ODD_NAMES:
                await expect(chart(page, tag).locator(".legend .name")).to_have_text(ODD_NAMES)
                await expect(last_values(page, tag)).to_have_text(list("01234"))
            await expect(page.locator("img")).to_have_count(0)

            await expect(last_values(page, "nan")).to_have_text("NaN")
            for shape, pieces in {".curve": 2, ".dots": 1, ".not-finite": 3}.items():
                path = await chart(page, "nan").locator(shape).get_attribute("d")
                assert path.count("M") == pieces

            await toggle(page, "__proto__").uncheck()
            await page.get_by_role("switch").uncheck()
            await settled(page, curves=21, requests=28)


async def test_other_sites_are_refused(dashboard):
    async with aiohttp.ClientSession() as session:
        for headers in ({"Origin": "http://other.test"}, {"Host": "other.test"}):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await session.ws_connect(f"{dashboard}/socket", headers=headers)


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"type": "show", "runs": [[]], "tags": [], "multiplex": true}']
)
async def test_a_bad_message_closes_its_socket(dashboard, text):
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{dashboard}/socket") as tab:
        await tab.send_str(text)
        async for _ in tab:
            pass
        assert tab.close_code == aiohttp.WSCloseCode.UNSUPPORTED_DATA


async def test_one_command_serves_on_loopback_until_ctrl_c(visit):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A suite started in the background ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*COMMAND, "--port=0"], cwd=ROOT, **pipes)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            page = await visit(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0])
            await settled(page, curves=32, requests=5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()


async def test_a_mistyped_url_or_a_taken_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"--port={taken.getsockname()[1]}"
        for argument, cause in {"./logs": "not a folder", port: "another --port"}.items():
            result = subprocess.run([*COMMAND, argument], cwd=ROOT, capture_output=True, text=True)
            assert result.returncode != 0
            assert cause in result.stderr
            assert "Traceback" not in result.stderr
