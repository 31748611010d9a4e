"""What a reader of the dashboard can tell, and what stays as they left it."""

import re
import time

import pytest

from examples.dashboard.server import serve
from tests.dashboard.kit import button, chart, expect, last_values, settled, toggle

pytestmark = pytest.mark.asyncio(loop_scope="package")

PREFIX = "experiments/2031-01-05/resnet50_imagenet_cosine_schedule_with_warmup_"
IS_UNCOVERED = """element => {
    const { x, y, width, height } = element.getBoundingClientRect();
    const onTop = at => document.elementFromPoint(x + width / 2, at) === element;
    return onTop(y + 1) && onTop(y + height - 1);
}"""


def ending_at(*values):
    return {f"run-{n}": {"tag": [(0, 0, 0), (0, 1500, value)]} for n, value in enumerate(values)}


async def test_a_failed_refresh_is_in_view_with_the_time_of_the_last_update(page, proxy):
    await page.set_viewport_size({"width": 700, "height": 500})
    await chart(page, "train/loss").scroll_into_view_if_needed()
    proxy.answer(503)
    await button(page, "Refresh").click()
    alert = page.get_by_role("alert")
    await expect(alert).to_contain_text("503")
    await expect(alert).to_be_in_viewport(ratio=1)
    await expect(page.locator(".curve").last).to_have_css("opacity", "0.4")
    when = re.search(r"last updated on (.*)\.", await alert.inner_text())[1]
    assert 0 <= time.time() - await page.evaluate("text => Date.parse(text) / 1000", when) < 120


async def test_no_flip_of_the_switch_goes_back_in_time(page, visit, dashboard, source):
    other = await visit(dashboard)
    await settled(other, curves=32, requests=5)
    source.curves["run-00"]["eval/loss"].append((0, 20, 42))
    await page.get_by_role("switch").uncheck()
    await settled(page, curves=32, requests=37)
    await expect(last_values(page, "eval/loss").first).to_have_text("42")

    await toggle(page, "run-00").uncheck()
    await page.get_by_role("switch").check()
    await settled(page, curves=28, requests=41)
    await toggle(page, "run-00").check()
    await settled(page, curves=32, requests=41)
    for tab in (page, other):
        await expect(last_values(tab, "eval/loss").first).to_have_text("42")


async def test_flipping_the_switch_while_the_source_fails_keeps_the_curves(page, proxy):
    proxy.answer(503)
    await page.get_by_role("switch").uncheck()
    await settled(page, curves=32, requests=37)
    await expect(page.locator(".outdated")).to_have_count(32)
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("503.*last updated"))
    proxy.intercept = None
    await page.get_by_role("switch").check()
    await settled(page, curves=32, requests=41)
    await expect(page.get_by_role("alert")).to_be_hidden()


async def test_curves_that_failed_to_update_stay_faded_when_shown_again(page, proxy):
    proxy.answer(503)
    await page.get_by_role("switch").uncheck()
    await settled(page, curves=32, requests=37)
    await page.reload()
    await settled(page, curves=32, requests=37)
    await expect(page.locator(".outdated")).to_have_count(32)
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("503.*last updated"))
    proxy.intercept = None
    await button(page, "Refresh").click()
    await settled(page, curves=32, requests=70)
    await expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.9996, 0.9998], ["0.9996", "0.9998"]),
        ([0.9999996, 0.9999998, 1, 1], ["0.9999996", "0.9999998", "1", "1"]),
        ([1_000_001, 1_000_002], ["1.000001e+6", "1.000002e+6"]),
        ([1 / 3, 2 / 3], ["0.3333", "0.6667"]),
    ],
    ids=str,
)
async def test_different_values_read_differently(visit, source, values, labels):
    source.curves = ending_at(*values)
    async with serve(source.url) as url:
        await expect(last_values(await visit(url), "tag")).to_have_text(labels)


@pytest.mark.parametrize("gesture", ["hover", "tap"])
async def test_pointing_gives_values_and_their_step(visit, source, gesture):
    source.curves = {
        "high": {"tag": [(0, 0, 0), (0, 1500, 0.912345), (0, 3000, 1)]},
        "low": {"tag": [(0, 0, 0), (0, 1500, 0.125), (0, 3000, 0.5)]},
        "short": {"tag": [(0, 0, 0), (0, 10, 0.25)]},
    }
    async with serve(source.url) as url:
        page = await visit(url)
        await settled(page, curves=3, requests=2)
        width = (await page.locator("svg").bounding_box())["width"]
        for y, reading in {20: "high: 0.912345", 170: "low: 0.125"}.items():
            await getattr(page.locator("svg"), gesture)(position={"x": width / 2, "y": y})
            await expect(page.locator(".reading")).to_have_text(f"{reading} at step 1,500")
            await expect(page.locator(".reading")).to_be_visible()
        await expect(last_values(page, "tag")).to_have_text(["0.9123", "0.125", "\N{EN DASH}"])
        await getattr(page.locator("h1"), gesture)()
        await expect(page.locator(".reading")).to_be_hidden()
        await expect(last_values(page, "tag")).to_have_text(["1", "0.5", "0.25"])


@pytest.mark.parametrize(
    "others", [[], ["other" + "_word" * 16]], ids=["all share it", "one does not"]
)
async def test_names_with_a_long_common_prefix_show_their_ends(visit, source, others):
    ends = [f"seed{number:02}" for number in range(12)]
    names = [PREFIX + end for end in ends]
    source.curves = dict.fromkeys(names + others, source.curves["run-00"])
    async with serve(source.url) as url:
        page = await visit(url)
        await settled(page, curves=32, requests=5)
        labels = [f"experime…{end}" for end in ends] + others
        await expect(page.locator("#runs .name")).to_have_text(labels)
        await expect(chart(page, "eval/loss").locator(".legend .name")).to_have_text(labels[:8])
        await expect(toggle(page, names[0])).to_be_checked()
        cut = "names => names.filter(name => name.scrollWidth > name.clientWidth).length"
        assert await page.locator(".name").evaluate_all(cut) == 0


async def test_a_phone_shows_the_whole_legend_of_a_dozen_long_names(visit, source):
    source.curves = {f"{PREFIX}lr{n}_seed{n}": {"tag": [(0, 0, 0), (0, 1, 1)]} for n in range(12)}
    async with serve(source.url) as url:
        page = await visit(url)
        await page.set_viewport_size({"width": 375, "height": 667})
        await settled(page, curves=8, requests=2)
        await button(page, "All").click()
        await settled(page, curves=12, requests=3)
        assert await page.locator(".legend").evaluate("e => e.scrollHeight <= e.clientHeight")


async def test_choices_outlast_an_empty_source_and_a_reload(page, source):
    async def check_choices(requests):
        await settled(page, curves=8, requests=requests)
        await expect(toggle(page, "run-00")).not_to_be_checked()
        await expect(toggle(page, "run-09")).to_be_checked()
        await expect(button(page, "train/loss")).to_have_attribute("aria-expanded", "false")
        await expect(page.get_by_label("Filter tags")).to_have_value("loss")
        await expect(page.get_by_role("switch")).not_to_be_checked()

    await toggle(page, "run-00").uncheck()
    await button(page, "train/loss").click()
    await page.get_by_label("Filter tags").fill("loss")
    await page.get_by_role("switch").uncheck()
    await toggle(page, "run-09").check()
    await check_choices(13)
    await page.reload()
    await check_choices(13)

    curves, source.curves = source.curves, {}
    await button(page, "Refresh").click()
    await expect(page.get_by_text("no scalars yet")).to_be_visible()
    await expect(page.locator("#refresh")).to_be_enabled()
    await page.reload()
    await expect(page.get_by_text("no scalars yet")).to_be_visible()
    source.curves = curves
    await button(page, "Refresh").click()
    await check_choices(13 + 2 + 8)


async def test_the_focus_stays_through_a_refresh(page, visit, dashboard, source):
    await button(page, "Refresh").press("Enter")
    await settled(page, curves=32, requests=10)
    await expect(button(page, "Refresh")).to_be_focused()

    other = await visit(dashboard)
    for number, control in enumerate([toggle(page, "run-03"), button(page, "eval/loss")]):
        await control.focus()
        source.curves[f"new-{number}"] = source.curves["run-00"]
        await button(other, "Refresh").click()
        await expect(toggle(page, f"new-{number}")).to_be_visible()
        await expect(control).to_be_focused()


async def test_the_focus_is_visible_all_the_way_up_the_runs(page):
    await page.set_viewport_size({"width": 1280, "height": 220})
    await toggle(page, "run-09").focus()
    for number in reversed(range(9)):
        await page.keyboard.press("Shift+Tab")
        focused = toggle(page, f"run-{number:02}")
        await expect(focused).to_have_css("outline-style", "solid")
        assert await focused.evaluate(IS_UNCOVERED)
