"""The engine's benchmark runs, and its chart shows what it printed. No figure is judged here."""

import re
from xml.etree import ElementTree

import pytest

from benchmarks import chart
from tests.commands import ROOT, run_python

rows = pytest.importorskip("benchmarks.rows", reason="the peers are not installed")


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall("{*}text")]


@pytest.mark.parametrize("row", rows.COMPARISONS, ids=lambda row: row.title)
async def test_each_workload_gets_the_answers_that_it_checks(row):
    assert await row.workload(row.ours) > 0


def test_the_chart_shows_the_ratio_that_was_printed(tmp_path):
    title, file = "`load` of a cached item, repeated", tmp_path / "chart.svg"
    options = "--core=python", "--seconds=0", f"--chart={file}"
    printed = run_python("-m", "benchmarks.engine", title, *options, cwd=ROOT)
    assert "better peer / pure Python" in printed
    [ratio] = re.findall(r"([\d.]+)x \|$", printed, re.MULTILINE)
    *_, label, figure = texts(file.read_text())
    assert label == "load of a cached item, repeated"
    assert float(figure.removesuffix("x")) == pytest.approx(float(ratio), rel=0.06)


def test_bars_grow_from_1x_by_the_logarithm_of_their_ratio():
    svg = chart.draw("a < b", {"half": 0.5, "twice": 2, "four times": 4})
    bars = re.findall(r'd="M([\d.]+) \d+H([\d.]+)"', svg)
    half, twice, four_times = (float(end) - float(start) for start, end in bars)
    assert (-half, four_times / 2) == pytest.approx((twice, twice), abs=0.2)
    assert texts(svg)[0] == "a < b"
