import shutil

import pytest
import pytest_asyncio

from dataloader_adapters._demo_source import DemoSource
from examples.dashboard.server import serve
from tests.adapters.proxy import Proxy
from tests.dashboard.kit import playwright, settled

fixture = pytest_asyncio.fixture(loop_scope="package")


@pytest.fixture(autouse=True)
def _default_multiplexing(monkeypatch):
    monkeypatch.delenv("DATALOADER_MULTIPLEX", raising=False)


@pytest_asyncio.fixture(scope="package", loop_scope="package")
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
    context = await browser.new_context(viewport={"width": 1280, "height": 800}, has_touch=True)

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
