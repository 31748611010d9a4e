import json
import re
import signal
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from dataloader import DataLoader
from dataloader_adapters.cli import main
from dataloader_adapters.http import aiohttp_routes
from tests.adapters.command_line import (
    assert_fails_in_one_line,
    dataloader,
    finish,
    on_a_terminal,
    start,
)

SHORT = ("--rate", "100", "--duration", "0.1", "--grace", "60")
APP = """
import asyncio, sys, threading
from dataloader import DataLoader

async def fetch(items, emit):
    emit.many(zip(items, items))

users = DataLoader(fetch)

async def chatty(**options):
    print("connecting", options)
    return DataLoader(fetch)

def strange(**options):
    async def fail(items, emit):
        raise type("<b>[red]\\x1b[2J", (Exception,), {})("<script>\\x1b[2J")
    return DataLoader(fail)

def stuck():
    async def hang(items, emit):
        print("asked", flush=True)
        while True:
            try:
                await asyncio.to_thread(threading.Event().wait)
            except asyncio.CancelledError:
                pass
    return DataLoader(hang)

def stored(**options):
    return DataLoader(fetch, name="users", store="memory://", ttl=600, **options)

def raises():
    raise OSError("no\\ndatabase")

def exits():
    sys.exit(0)

def nothing():
    pass

def same(**options):
    return users
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    return tmp_path


@pytest.fixture
def loadtest(folder):
    return lambda *arguments: dataloader("loadtest", *SHORT, *arguments, cwd=folder)


async def test_a_passed_threshold_exits_1_and_still_reports(loadtest, folder):
    result = await loadtest(
        *("--failure-rate", "100%", "--max-error-rate", "0.5", "--max-p99", "0.001"),
        *("--json", "r.json", "--html", "r.html"),
    )
    assert result.status == 1
    assert "over 0.001 s; the error rate is 1, over 0.5" in result.err
    assert result.out.startswith("Most requests failed.")
    assert "10 requests failed with ConnectionError: the simulated source failed" in result.out
    report = json.loads((folder / "r.json").read_text())
    assert (report["requests"], report["errors"]) == (10, 10)
    assert 0 < report["latency"]["p50"] <= report["latency"]["p90"] <= report["latency"]["p99"]
    assert (folder / "r.html").read_text().count('src="data:image/svg+xml') == 3


async def test_a_sweep_passes_typed_values_and_prints_stay_out_of_the_data(loadtest):
    sweep = "size=1,0.5,none,'7',redis://me:secret@db/0?token=secret"
    result = await loadtest("app:chatty", "--sweep", sweep, "--json", "-")
    assert result.status == 0
    assert [run["requests"] for run in json.loads(result.out)["runs"]] == [10] * 5
    assert "secret" not in result.out
    for value in [1, 0.5, None, "7"]:
        assert f"connecting {{'size': {value!r}}}" in result.err


async def test_the_settings_of_a_sweep_take_turns_three_times(loadtest):
    result = await loadtest("app:chatty", "--sweep", "a=1,2", "--json", "-")
    assert re.findall(r"connecting {'a': (.)}", result.err) == list("122112")
    report = json.loads(result.out)
    assert [(run["options"], len(run["repeats"])) for run in report["runs"]] == [
        ({"a": "1"}, 3),
        ({"a": "2"}, 3),
    ]
    assert report["verdict"]["best"] == [
        run["options"] for run in report["runs"] if run["rank"] == 1
    ]
    assert report["verdict"]["text"].split(". ")[0] in " ".join(result.err.split())


async def test_a_sweep_over_a_store_shows_its_hits_and_warns(loadtest):
    result = await loadtest("app:stored", "--sweep", "max_batch_size=63,64", "--repeat", "1")
    assert "Warning: A store answered from 0 to 10 items a run." in result.out
    assert "100%" in next(line for line in result.out.splitlines() if re.match(r" +\d +64 ", line))


@pytest.mark.parametrize("limit", ["50", "50s", "50000ms"])
async def test_a_threshold_that_held_is_stated(loadtest, limit):
    result = await loadtest("--max-p99", limit)
    assert "The limit was a p99 of at most 50,000 ms." in " ".join(result.out.split())


async def test_the_first_items_are_shown_as_they_were_read(loadtest, folder):
    (folder / "queries.txt").write_text("\nwanted\n7 \x1b[2J\nweather\nmore\n")
    result = await loadtest("--items", "queries.txt")
    assert result.err == "First items, from line 2: 'wanted', '7 \\x1b[2J', 'weather'\n"


async def test_names_and_values_stay_text(loadtest, folder):
    result = await loadtest("app:strange", "--sweep", "a=<script>,[/b]$^$\x1b", "--html", "r.html")
    page = (folder / "r.html").read_text()
    assert result.status == 0
    assert "<b>[red]\\x1b[2J" in result.out
    assert "[/b]$^$\\x1b" in result.out
    assert "&lt;b&gt;[red]" in page
    assert "<script>" not in page
    assert "\x1b" not in page + result.out + result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent:make"], "cannot import absent:make: ModuleNotFoundError"),
        (["app.py:chatty"], "TARGET must be module:factory"),
        (["app:users"], "is a loader: name a function"),
        (["app:raises"], "OSError: no\\ndatabase"),
        (["app:exits"], "SystemExit"),
        (["app:nothing"], "with a load_many method, not None"),
        (["app:raises", "--json", "absent/r.json"], "its folder does not exist"),
        (["app:chatty", "--latency", "1"], "--latency is for the built-in source"),
        (["--sweep", "max_batch_size=1,0"], "max_batch_size"),
        (["--items", "absent.txt"], "cannot read 'absent.txt'"),
        (["--items", "app.py", "--json", "app.py"], "a different file"),
        (["app:nothing", "--sweep", "a=1"], "--sweep passes its options to the factory"),
        (["--max-p99", "1min"], "in seconds, or as in 50ms"),
        (["--find-max"], "needs a threshold"),
    ],
)
async def test_what_cannot_run_gets_one_line(loadtest, arguments, cause):
    assert_fails_in_one_line(await loadtest(*arguments), cause, status=2)


async def test_a_failure_late_in_a_sweep_keeps_the_earlier_runs(loadtest):
    result = await loadtest("app:same", "--sweep", "a=1,2", "--json", "-")
    assert (result.status, len(json.loads(result.out)["runs"])) == (2, 1)
    assert "each run needs a new one" in result.err


def test_the_plots_extra_is_asked_for_before_the_run(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    monkeypatch.delitem(sys.modules, "dataloader_adapters.cli._loadtest.page", raising=False)
    monkeypatch.delitem(sys.modules, "dataloader_adapters.cli._loadtest.plots", raising=False)
    monkeypatch.setattr("logging.Logger.addHandler", lambda self, handler: None)
    assert main(["loadtest", "--duration", "3600", "--html", str(tmp_path / "r.html")]) == 2
    assert "dataloader-engine[plots]" in capsys.readouterr().err


async def test_ctrl_c_reports_and_ends_though_the_loader_is_stuck(folder):
    process = await start("loadtest", "app:stuck", "--duration", "3600", "--json", "-", cwd=folder)
    assert await process.stderr.readline() == b"asked\n"
    process.send_signal(signal.SIGINT)
    result = await finish(process)
    report = json.loads(result.out)
    assert (result.status, report["interrupted"]) == (130, True)
    assert report["errors_by_type"]["(unanswered)"] > 0
    assert "Traceback" not in result.err


async def test_a_search_in_which_no_rate_holds_exits_1(loadtest):
    result = await loadtest("--find-max", "--rate", "2", "--max-p99", "0.001", "--json", "-")
    report = json.loads(result.out)
    assert (result.status, report["max_rate"]) == (1, 0)
    assert [trial["rate"] for trial in report["trials"]] == [2, 2, 1, 1]


async def test_a_served_loader_gets_the_headers_and_no_report_shows_them(loadtest, folder):
    asked = set()

    async def fetch(items, emit):
        asked.update(items)
        emit.many(zip(items, items, strict=True))

    @web.middleware
    async def guard(request, handler):
        if request.headers.get("x-token") != "secret":
            raise web.HTTPUnauthorized
        return await handler(request)

    app = web.Application(middlewares=[guard])
    app.add_routes(
        aiohttp_routes(DataLoader(fetch), "/users", authorize=lambda request, item: True)
    )
    (folder / "ids.txt").write_text("7\n8\n")
    async with TestServer(app) as server:
        url = f"http://me:secret@127.0.0.1:{server.port}/users?key=secret"
        options = ("--items", "ids.txt", "--item-type", "str", "--json", "-", "--html", "r.html")
        result = await loadtest(url, "-H", "X-Token: secret", *options)
        refused = await loadtest(url)
    assert (result.status, json.loads(result.out)["errors"], asked) == (0, 0, {"7", "8"})
    assert_fails_in_one_line(refused, "status 401", status=2)
    assert "secret" not in result.out + result.err + refused.err + (folder / "r.html").read_text()


async def test_a_server_that_is_down_gets_one_line(loadtest, unserved_url):
    result = await loadtest(f"{unserved_url}/users")
    assert_fails_in_one_line(result, "cannot connect", status=2)


async def test_a_terminal_shows_progress():
    result, screen = await on_a_terminal("stderr", "loadtest", *SHORT)
    assert result.status == 0
    assert "0 errors" in screen
