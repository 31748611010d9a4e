"""The ranking, the verdict and the layout of the report, from runs with chosen figures."""

import io
import itertools
import random
import re
import shutil
from dataclasses import replace

import pytest

from dataloader_adapters.cli._loadtest.findings import Findings
from dataloader_adapters.cli._loadtest.outcomes import Run, Setting
from dataloader_adapters.cli._loadtest.ranking import rank
from dataloader_adapters.cli._loadtest.report import terminal_lines
from dataloader_adapters.cli._loadtest.verdict import judge, warnings
from dataloader_adapters.loadtest import Capacity, Thresholds, Workload, run
from dataloader_adapters.loadtest._report import Latency, Savings
from dataloader_adapters.loadtest._source import simulated_loader

from .test_loadtest import virtually

HEALTHY = virtually(run(simulated_loader(0.005, 16, 0, 0), Workload(), rate=100, duration=1))
NONE = Thresholds()


def report(p99, errors=0, **figures):
    """`p99` is in milliseconds, and `errors` are out of 100 requests."""
    failures = {"errors_by_type": {"OSError": errors}, "error_samples": {"OSError": "down"}}
    return replace(
        HEALTHY,
        latency=Latency(0.001, *[p99 / 1000] * 4),
        errors=errors,
        error_rate=errors / 100,
        **(failures if errors else {}),
        **figures,
    )


def setting(keywords, tails, thresholds=NONE, **figures):
    reports = [report(p99, **figures) for p99 in tails]
    runs = [Run(each, thresholds.breaches(each)) for each in reports]
    return Setting({name: str(value) for name, value in keywords.items()}, keywords, runs)


def findings(*settings, thresholds=NONE):
    settings = list(settings)
    places = rank(settings)
    cautions = warnings(settings, is_served=False)
    return Findings("app:make", settings, places, judge(places, thresholds), cautions)


def verdict(*settings, **options):
    return findings(*settings, **options).as_json()["verdict"]


def test_a_clear_winner_is_named_with_its_reason():
    found = findings(
        setting({"a": 1}, [90, 95, 400]),
        setting({"a": 2}, [20, 21, 23]),
        setting({"a": 3}, [50] * 3),
    )
    assert [(rank, each.label) for rank, each in found.ranked] == [
        (1, "a=2"),
        (2, "a=3"),
        (3, "a=1"),
    ]
    assert found.as_json()["verdict"] == {
        "text": "Use a=2. Its p99 is 21 ms, against 50 ms for a=3.",
        "best": [{"a": "2"}],
        "tie": False,
        "warnings": [],
    }


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([20, 21, 60], [40, 41, 42]),
        ([20, 30, 40], [50, 60, 70]),
        ([100, 100, 100], [109, 109, 109]),
        ([0.2, 0.2, 0.2], [1.1, 1.1, 1.1]),
    ],
    ids=["overlapping", "closer than the spread", "under a tenth", "under the timer's error"],
)
def test_a_difference_that_may_be_chance_is_a_tie(ours, theirs):
    found = verdict(setting({"a": 1}, ours), setting({"a": 2}, theirs))
    assert found["tie"]
    assert found["text"].startswith("The two settings tie.")


def test_equal_settings_seldom_have_a_winner():
    noise = random.Random(0)
    sweeps = (
        [setting({"a": a}, [noise.lognormvariate(3, 0.3) for _ in range(3)]) for a in (1, 2)]
        for _ in range(500)
    )
    assert sum(len(rank(settings)) > 1 for settings in sweeps) < 15


def test_bounds_that_no_batch_reached_tie_whatever_the_clock_said():
    found = verdict(
        setting({"max_batch_size": 8}, [90] * 3, batch_sizes={8: 9}),
        setting({"max_batch_size": 64}, [40] * 3, batch_sizes={20: 9}),
        setting({"max_batch_size": 128}, [20] * 3, batch_sizes={21: 9}),
    )
    assert found["text"].startswith("2 settings tie for first place: max_batch_size=64 or 128.")
    assert found["text"].endswith("No batch reached max_batch_size: the largest had 21 items.")


def test_an_idle_bound_does_not_excuse_a_broken_threshold():
    limit = Thresholds(max_p99=0.05)
    over = setting({"max_batch_size": 64}, [20, 80, 20], limit, batch_sizes={20: 9})
    held = setting({"max_batch_size": 128}, [20] * 3, limit, batch_sizes={20: 9})
    for order in ([over, held], [held, over]):
        assert verdict(*order, thresholds=limit)["best"] == [held.options]


def test_a_setting_that_was_cut_short_does_not_win():
    found = verdict(setting({"a": 1}, [20]), setting({"a": 2}, [0], interrupted=True))
    assert found["best"] == [{"a": "1"}]
    assert "a=2 was cut short" in found["text"]


def test_a_winner_that_fails_requests_is_not_recommended_in_silence():
    found = verdict(setting({"a": 1}, [20] * 3, errors=40), setting({"a": 2}, [90] * 3, errors=40))
    assert found["text"].endswith("Even so, 40% of requests failed with a=1.")


@pytest.mark.parametrize("latencies", [[6, 17], [5.5, 9], [3, 40], [1, 9000], []])
def test_a_latency_axis_has_a_scale(latencies):
    figures = pytest.importorskip("matplotlib.figure")
    from dataloader_adapters.cli._loadtest.plots import _latency_axis

    axes = figures.Figure().subplots()
    axes.plot(latencies)
    _latency_axis(axes)
    low, high = axes.get_ylim()
    assert sum(low <= tick <= high for tick in axes.get_yticks()) >= 3


def test_at_the_same_speed_fewer_calls_win():
    found = verdict(setting({"a": 1}, [20] * 3, calls=90), setting({"a": 2}, [21] * 3, calls=30))
    assert found["text"] == (
        "Use a=2. It makes 30 calls of the source. a=1 is about as fast, but makes 90."
    )


@pytest.mark.parametrize(("cached", "count"), [(97, 1), (60, 0)])
def test_a_sweep_that_the_cache_answered_says_so(cached, count):
    settings = [setting({"a": a}, [20] * 3, calls_saved_by=Savings(cached, 0, 0)) for a in (1, 2)]
    assert sum("more distinct items" in text for text in verdict(*settings)["warnings"]) == count


def test_failing_quickly_does_not_win():
    found = verdict(setting({"a": 1}, [1] * 3, errors=60), setting({"a": 2}, [50] * 3))
    assert found["text"] == "Use a=2. The rest fall short: a=1 failed most requests."
    assert found["warnings"] == ["Most requests failed with a=1."]
    found = verdict(setting({"a": 1}, [1] * 3, errors=5), setting({"a": 2}, [50] * 3))
    assert found["text"] == "Use a=2. Its error rate is 0%, against 5% for a=1."


def test_the_verdict_and_the_table_agree_on_errors():
    runs = [Run(report(p99, errors), []) for p99, errors in [(20, 40), (21, 10), (22, 10)]]
    healthy = [setting({"a": a}, [20] * 3) for a in (2, 3)]
    found = findings(Setting({"a": "1"}, {"a": 1}, runs), *healthy)
    assert found.verdict.reason.startswith("Their error rate is 0%, against 20% for a=1.")
    lines = terminal_lines(found, io.StringIO())
    assert "20%" in lines[-3].split()
    assert lines[-1] == "In all runs, 60 requests failed with OSError: down"


def test_a_setting_must_hold_the_thresholds_to_be_recommended():
    limit = Thresholds(max_p99=0.05)
    near, over, far = (setting({"a": p99}, [p99] * 3, limit) for p99 in (49, 51, 90))
    assert verdict(over, near, thresholds=limit)["best"] == [{"a": "49"}]
    shaky, failing = setting({"a": 0}, [9, 9, 60], limit), setting({"a": 1}, [1] * 3, errors=90)
    assert verdict(shaky, near, thresholds=limit)["best"] == [{"a": "49"}]
    assert verdict(failing, over, thresholds=limit)["best"] == []
    found = verdict(far, over, thresholds=limit)
    assert found["best"] == []
    assert found["text"].startswith("No setting held a p99 of at most 50 ms. With a=51: p99 is")


def test_one_run_that_breaks_a_threshold_is_reported():
    limit = Thresholds(max_p99=0.05)
    found = findings(setting({}, [20, 80, 20], limit), thresholds=limit)
    assert found.breaches == ["p99 is 0.08 s, over 0.05 s (in 1 of 3 runs)"]
    assert found.verdict.headline == "The loader did not hold a p99 of at most 50 ms."


def test_single_runs_name_a_leader_and_recommend_repeats():
    text = verdict(setting({"a": 1}, [20]), setting({"a": 2}, [90]))["text"]
    assert text.startswith("a=1 came first.")
    assert text.endswith("use --repeat 3.")


def test_a_search_is_judged_by_its_rate_and_states_the_thresholds():
    def searched(a, rate, p99):
        held, failed = report(p99, rate=rate), report(80, rate=rate * 1.05)
        run = Run(held, [], Capacity(rate, held, failed, [held, failed]))
        return Setting({"a": a}, {"a": a}, [run] * 3)

    limit = Thresholds(max_p99=0.05)
    goal = "a p99 of at most 50 ms and an error rate of at most 1%"
    slow, fast = searched("1", 1000, 5), searched("2", 4000, 45)
    assert verdict(slow, fast, thresholds=limit)["text"] == (
        f"Use a=2. Its highest rate is 4,000/s, against 1,000/s for a=1. A rate had to hold {goal}."
    )
    tie = verdict(fast, searched("3", 4100, 45), thresholds=limit)["text"]
    assert tie.endswith(f"First place held at least 4,000/s. A rate had to hold {goal}.")
    assert verdict(fast, thresholds=limit)["text"] == (
        f"The highest rate that held {goal} is 4,000/s."
        " 4,200/s failed twice: p99 is 0.08 s, over 0.05 s."
    )


def test_a_run_cut_short_counts_only_if_it_is_the_only_one():
    whole, cut = setting({"a": 1}, [20]), setting({"a": 2}, [])
    for each in (whole, cut):
        each.add(Run(report(1, interrupted=True), []))
    assert [[run.interrupted for run in each.runs] for each in (whole, cut)] == [[False], [True]]


def wide_sweep(*values):
    names = ("max_batch_size", "batch_window", "max_concurrency")
    figures = {"errors": 3, "calls": 123_456, "calls_saved_by": Savings(10, 20, 30)}
    return findings(
        *(
            setting(dict(zip(names, each, strict=True)), [n * 1000, n * 1010, n * 1020], **figures)
            for n, each in enumerate(itertools.product(*values), 1)
        )
    )


def test_a_sweep_has_a_row_a_setting_within_100_columns():
    found = wide_sweep((8, 64), (0, 0.01), (2, 16))
    lines = terminal_lines(found, io.StringIO())
    assert lines[0] == found.verdict.headline
    assert max(map(len, lines)) <= 100
    rows = [line.split()[:4] for line in lines if re.match(r" +\d", line)]
    assert rows == [[str(rank), *each.options.values()] for rank, each in found.ranked]


@pytest.mark.parametrize("width", [360, 720, 1280])
async def test_the_page_hides_no_setting_and_gives_each_its_own_colour(width):
    pytest.importorskip("matplotlib")
    playwright = pytest.importorskip("playwright.async_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from dataloader_adapters.cli._loadtest.page import page

    found = wide_sweep((8, 16, 64), (0, 0.01, "x" * 80), (2,))
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium)
        tab = await browser.new_page(viewport={"width": width, "height": 800})
        await tab.set_content(page(found))
        assert (await tab.inner_text("body")).startswith(found.verdict.headline)
        assert await tab.evaluate("document.documentElement.scrollWidth") == width
        swatches = tab.locator(".ranking i")
        colours = await swatches.evaluate_all("all => all.map(each => each.style.background)")
        await browser.close()
    assert len(set(colours)) == 9
