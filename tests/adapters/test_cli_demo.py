"""`dataloader demo`, and the built-in source behind it."""

import re
from importlib.metadata import version

from dataloader import COMPILED, NotFound
from dataloader_adapters._demo_source import DemoSource
from dataloader_adapters.tensorboard import Series, TensorBoard

from .command_line import dataloader, on_a_terminal

CORE = "compiled core" if COMPILED else "pure Python"


def counts(output):
    """Each step's series, and its requests with and without multiplexing."""
    rows = [re.split(r"\s{2,}", line) for line in output.splitlines()]
    return {row[0]: (row[1], row[2], row[4]) for row in rows if re.match(r".* m?s$", row[-1])}


async def test_the_built_in_demo(unserved_url):
    result = await dataloader("demo", env={"http_proxy": unserved_url})
    assert (result.status, result.err) == (0, "")
    assert CORE in result.out
    assert re.search("built-in loopback source.*20 ms", result.out)
    assert counts(result.out) == {
        "cold load": ("200", "4 POSTs", "200 GETs"),
        "warm load": ("200", "none", "none"),
        "wider selection": ("240", "4 POSTs", "40 GETs"),
        "refresh": ("240", "4 POSTs", "240 GETs"),
    }


async def test_the_load_test_that_it_suggests_runs():
    async with DemoSource(runs=1, latency=0) as source:
        ending = (await dataloader("demo", source.url)).out.partition("Try next:")[2]
    loadtest, _, _ = (line.split() for line in ending.splitlines() if line.startswith("    "))
    assert (await dataloader(*loadtest[1:], "--duration=0.01")).status == 0


async def test_the_version_names_the_core():
    expected = f"dataloader {version('dataloader-engine')} ({CORE})\n"
    assert await dataloader("--version") == (0, expected, "")


async def test_on_a_real_tensorboard_it_reports_what_the_server_saw(proxy):
    result = await dataloader("demo", proxy.url)
    assert "built-in" not in result.out
    steps = counts(result.out).values()
    assert proxy.series_requests() == {
        method: sum(int(step[column].split()[0]) for step in steps if step[column] != "none")
        for method, column in (("POST", 1), ("GET", 2))
    }
    assert counts(result.out)["cold load"] == ("200", "4 POSTs", "200 GETs")


async def test_a_narrow_terminal_cuts_nothing_short():
    async with DemoSource(runs=2, latency=0) as source:
        _, shown = await on_a_terminal("stdout", "demo", source.url, env={"COLUMNS": "40"})
    assert "4 POSTs" in shown
    assert "…" not in shown


async def test_it_says_when_there_is_too_little_to_batch():
    async with DemoSource(runs=2, latency=0) as source:
        result = await dataloader("demo", f"{source.url}/?token=secret")
    assert "too few runs to batch" in result.out
    assert f"dataloader scalars {source.url.rstrip('/')} -o" in result.out


async def test_it_claims_no_gain_where_it_cannot_batch():
    async with DemoSource(runs=1, latency=0) as source:
        result = await dataloader("demo", f"{source.url}/?tensorboardColab=true")
    assert counts(result.out)["wider selection"] == ("4", "1 GET", "1 GET")
    assert "Both columns used single GETs" in result.out


async def test_the_source_answers_alike_on_both_routes_and_counts_them():
    wanted = [Series("run-00", "train/loss"), Series("run-99", "train/loss")]
    async with DemoSource(runs=1, latency=0) as source:
        for multiplex in (True, False):
            async with TensorBoard(source.url, multiplex=multiplex) as board:
                found, missing = await board.scalars.load_many(wanted, return_exceptions=True)
            assert found == source.curves["run-00"]["train/loss"]
            assert isinstance(missing, NotFound)
    assert source.requests == {"POST": 1, "GET": 2}
