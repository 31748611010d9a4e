"""The dashboard example, in headless Chromium."""

import asyncio
import math
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import AsyncExitStack

import aiohttp
import pytest
import pytest_asyncio

from benchmarks import tensorboard_server
from dataloader_adapters._demo_source import DemoSource
from examples.dashboard.server import serve
from tests.adapters.proxy import Proxy
from tests.commands import ROOT

playwright = pytest.importorskip("playwright.async_api")
expect = playwright.expect
expect.set_options(timeout=20_000)

pytestmark = pytest.mark.asyncio(loop_scope="module")
fixture = pytest_asyncio.fixture(loop_scope="module")

COMMAND = [sys.executable, "-W", "error", "-m", "examples.dashboard"]
ODD_NAMES = ["<img src=x>", "__proto__", "a+b c&d=e", "constructor", "hasOwnProperty"]


@pytest.fixture(autouse=True)
def _default_multiplexing(monkeypatch):
    monkeypatch.delenv("DATALOADER_MULTIPLEX", raising=False)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not installed")
    async with playwright.async_playwright() as driver:
        yield await driver.chromium.launch(executable_path=chromium)


@fixture
async def visit(browser, caplog):
    """Opens a tab. A script error, or a request to another host, fails the test."""
    faults = []
    context = await browser.new_context(viewport={"width": 1280, "height": 800})

    async def visit(url):
        page = await context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: is_fault(line) and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        await page.goto(url)
        return page

    yield visit
    await context.close()
    assert faults == []
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelname == "ERROR"] == []


def is_fault(line):
    return line.type == "error" and not line.text.startswith("WebSocket connection")


@fixture
async def source():
    async with DemoSource(runs=10, points=20, latency=0) as source:
        yield source


@fixture
async def proxy(source):
    async with Proxy(source.url) as proxy:
        yield proxy


@fixture
async def dashboard(proxy):
    async with serve(proxy.url) as url:
        yield url


@fixture
async def page(visit, dashboard, proxy):
    """Loaded with the first 8 runs of 4 tags, and those requests struck from the record."""
    page = await visit(dashboard)
    await settled(page, curves=32, requests=5)
    assert proxy.batch_sizes() == [8] * 4
    proxy.seen.clear()
    return page


async def settled(page, *, curves, requests):
    await expect(page.locator("#requests")).to_have_text(str(requests))
    await expect(page.locator("#refresh")).to_be_enabled()
    await page.evaluate("new Promise(requestAnimationFrame)")
    await expect(page.locator(".curve:visible")).to_have_count(curves)
    await expect(page.locator(".spinner:visible")).to_have_count(0)
    await expect(page.locator("#requests")).to_have_text(str(requests))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def toggle(page, run):
    return page.get_by_role("checkbox", name=run, exact=True)


def chart(page, tag):
    return page.locator(".chart", has=button(page, tag))


def last_values(page, tag):
    return chart(page, tag).locator(".value")


async def test_charts_fill_in_as_results_arrive(visit, dashboard, proxy):
    release = asyncio.Event()

    async def hold_one_tag(request):
        if (await request.post()).get("tag") == "eval/loss":
            await release.wait()

    proxy.intercept = hold_one_tag
    page = await visit(dashboard)
    await expect(page.locator(".curve")).to_have_count(24)
    await expect(page.locator(".spinner:visible")).to_have_count(1)
    await expect(chart(page, "eval/loss").locator(".spinner")).to_be_visible()
    release.set()
    await settled(page, curves=32, requests=5)
    assert len(proxy.seen) == 5


async def test_only_new_series_are_fetched(page, proxy):
    await toggle(page, "run-00").uncheck()
    await settled(page, curves=28, requests=5)
    await button(page, "All").click()
    await settled(page, curves=40, requests=9)
    assert [seen.runs for seen in proxy.seen] == [["run-08", "run-09"]] * 4
    await button(page, "None").click()
    await settled(page, curves=0, requests=9)


async def test_collapsed_and_filtered_charts_fetch_nothing(page, source, proxy):
    await button(page, "train/loss").click()
    await page.get_by_label("Filter tags").fill(" LOSS")
    await toggle(page, "run-09").check()
    await settled(page, curves=9, requests=6)
    for tag in ("train/loss", "eval/loss"):
        source.curves["run-00"][tag].append((0, 20, 42))
    await button(page, "Refresh").click()
    await settled(page, curves=9, requests=8)
    await expect(last_values(page, "eval/loss").first).to_have_text("42")
    assert proxy.batch_sizes() == [1, 9]

    await button(page, "train/loss").click()
    await settled(page, curves=18, requests=9)
    await expect(last_values(page, "train/loss").first).to_have_text("42")
    await page.get_by_label("Filter tags").fill("(")
    await expect(page.get_by_text("No tag contains that text")).to_be_visible()


async def test_collapsing_during_a_refresh_drops_its_queued_requests(page, source, proxy):
    await page.get_by_role("switch").uncheck()
    await settled(page, curves=32, requests=37)
    source.curves["run-00"]["train/loss"].append((0, 20, 42))
    release = asyncio.Event()

    async def hold_series(request):
        if "run" in request.query:
            await release.wait()

    proxy.intercept = hold_series
    await button(page, "Refresh").click()
    await expect(page.locator(".spinner:visible")).to_have_count(4)
    await expect(page.locator("#requests")).to_have_text("44")
    # The server answers each choice with its status, which shows that it has read the collapse.
    await page.evaluate("document.getElementById('requests').textContent = ''")
    await button(page, "train/loss").click()
    await expect(page.locator("#requests")).to_have_text("44")
    release.set()
    await settled(page, curves=24, requests=37 + 1 + 24)
    await button(page, "train/loss").click()
    await settled(page, curves=32, requests=37 + 1 + 32)
    await expect(last_values(page, "train/loss").first).to_have_text("42")


async def test_the_switch_draws_the_same_curves_with_a_get_for_each(page, proxy):
    shapes = "curves => curves.map(curve => curve.outerHTML)"
    batched = await page.locator(".curve").evaluate_all(shapes)
    await page.get_by_role("switch").uncheck()
    await settled(page, curves=32, requests=37)
    assert proxy.series_requests() == {"GET": 32}
    assert await page.locator(".curve").evaluate_all(shapes) == batched
    await page.get_by_role("switch").check()
    await settled(page, curves=32, requests=41)
    assert proxy.series_requests() == {"GET": 32, "POST": 4}


async def test_a_get_only_proxy_is_reported(visit, dashboard, proxy):
    proxy.answer(405, only="POST")
    page = await visit(dashboard)
    await expect(page.locator(".curve")).to_have_count(32)
    await expect(page.locator("#methods")).to_contain_text("batching unavailable")


async def test_a_new_run_changes_no_colour(page, source):
    strokes = "curves => curves.map(curve => curve.getAttribute('stroke'))"
    curves = chart(page, "eval/loss").locator(".curve")
    before = await curves.evaluate_all(strokes)
    source.curves["a-first"] = source.curves["run-00"]
    await button(page, "Refresh").click()
    await settled(page, curves=32, requests=10)
    await toggle(page, "a-first").check()
    await settled(page, curves=36, requests=14)
    after = await curves.evaluate_all(strokes)
    assert after[1:] == before
    assert len(set(after)) == 9


async def test_two_tabs_share_series_but_not_choices(page, visit, dashboard, source, proxy):
    other = await visit(dashboard)
    await settled(other, curves=32, requests=5)
    await toggle(other, "run-01").uncheck()
    await settled(other, curves=28, requests=5)
    source.curves["run-00"]["eval/loss"].append((0, 20, 42))
    await button(other, "Refresh").click()
    await settled(page, curves=32, requests=10)
    await expect(last_values(page, "eval/loss").first).to_have_text("42")
    await page.close()
    await button(other, "Refresh").click()
    await settled(other, curves=28, requests=15)
    assert proxy.batch_sizes() == [8] * 4 + [7] * 4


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
    async with serve(source.url) as url:
        page = await visit(url)
        await toggle(page, "run-00").uncheck()
    await expect(page.get_by_role("alert")).to_contain_text("Reconnecting")
    async with serve(source.url, port=int(url.rpartition(":")[2])):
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
