"""What the dashboard fetches and draws as it is used, in headless Chromium."""

import asyncio

import pytest

from tests.dashboard.kit import button, chart, expect, last_values, settled, toggle

pytestmark = pytest.mark.asyncio(loop_scope="package")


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
