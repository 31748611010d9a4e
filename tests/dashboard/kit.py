"""The parts of the dashboard's page."""

import pytest

playwright = pytest.importorskip("playwright.async_api")
expect = playwright.expect
expect.set_options(timeout=20_000)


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
