"""What `dataloader scalars` prints, from a real TensorBoard."""

import asyncio
import csv
import io
import json
import os
import re

import pytest
from aiohttp import web

from .command_line import dataloader, on_a_terminal
from .tensorboard_logs import AWKWARD, EXTREME, GRID, exactly, servers_own_answer


def read_csv(text, **dialect):
    header, *rows = csv.reader(io.StringIO(text, newline=""), **dialect)
    assert header == ["run", "tag", "step", "wall_time", "value"]
    points = {}
    for run, tag, step, wall_time, value in rows:
        points.setdefault((run, tag), []).extend(exactly([(wall_time, step, value)]))
    return points


@pytest.mark.parametrize(
    ("flags", "requests", "summary"),
    [([], {"POST": 4}, "4 POSTs"), (["--no-multiplex"], {"GET": 200}, "200 GETs")],
)
async def test_csv_holds_every_digit(proxy, tensorboard, flags, requests, summary):
    result = await dataloader("scalars", proxy.url, "--tag", "^metric", "--format", "csv", *flags)
    assert result.status == 0
    assert read_csv(result.out) == {s: servers_own_answer(tensorboard, s) for s in GRID}
    assert proxy.series_requests() == requests
    [line] = result.err.splitlines()
    assert line.startswith(f"200 series, 400 points in {summary}, ")


async def test_csv_keeps_awkward_names_and_defuses_formulas(tensorboard):
    result = await dataloader(
        *("scalars", tensorboard, "--tag=awkward", "--tag=extreme", "--format=csv"),
        env={"PYTHONIOENCODING": "ascii"},
    )
    defused = {"=1+1": "'=1+1", "-0.01": "'-0.01"}
    assert read_csv(result.out) == {
        (defused.get(s.run, s.run), s.tag): servers_own_answer(tensorboard, s)
        for s in [*AWKWARD, EXTREME]
    }


@pytest.mark.parametrize(("name", "delimiter"), [("csv", ","), ("tsv", "\t")])
async def test_raw_names_are_the_servers_own(tensorboard, name, delimiter):
    result = await dataloader(
        "scalars", tensorboard, "--tag=awkward", f"--format={name}", "--raw-names"
    )
    assert read_csv(result.out, delimiter=delimiter) == {
        s: servers_own_answer(tensorboard, s) for s in AWKWARD
    }


async def test_json_lines_have_a_point_each(tensorboard):
    result = await dataloader("scalars", tensorboard, "--run=special", "--format=jsonl")
    rows = [json.loads(line, parse_constant=pytest.fail) for line in result.out.splitlines()]
    points = [(row["wall_time"], row["step"], row["value"]) for row in rows[:5]]
    assert exactly(points) == servers_own_answer(tensorboard, EXTREME)
    flags = [(row["tag"], row["maybe_sampled"]) for row in rows]
    assert flags == [("extreme", False)] * 5 + [("long", True)] * 1000


async def test_an_export_outlasts_a_timeout_on_every_route(proxy):
    async def stall_once(request):
        if [seen.path for seen in proxy.seen].count(request.path) == 1:
            await asyncio.Event().wait()

    proxy.intercept = stall_once
    result = await dataloader("scalars", proxy.url, "--tag=extreme", "--format=csv", "--timeout=1")
    assert (result.status, list(read_csv(result.out))) == (0, [EXTREME])


async def test_json_is_strictly_valid_and_whole(tensorboard):
    result = await dataloader("scalars", tensorboard, "--tag=awkward|extreme", "--format=json")
    assert {
        (series["run"], series["tag"]): exactly(
            (point["wall_time"], point["step"], point["value"]) for point in series["points"]
        )
        for series in json.loads(result.out, parse_constant=pytest.fail)
    } == {s: servers_own_answer(tensorboard, s) for s in [*AWKWARD, EXTREME]}


async def test_the_table_shows_last_values_sparklines_and_sampling(tensorboard):
    result = await dataloader("scalars", tensorboard, "--run", "special")
    _, _, extreme, long, note = result.out.splitlines()
    assert extreme.split() == ["special", "extreme", "5", str(2**53 + 1), "1e-30", "█!!!▁"]
    *cells, trend = long.split()
    assert cells == ["special", "long", "1,000*", "1199", "1199"]
    assert (trend[0], trend[-1], sorted(trend)) == ("▁", "█", list(trend))
    assert note == "* may have been sampled"
    assert "1 series may have been sampled" in result.err


async def test_the_table_survives_an_ascii_locale(tensorboard):
    result = await dataloader(
        "scalars", tensorboard, "--tag=awkward|long", env={"PYTHONIOENCODING": "ascii"}
    )
    assert r"l\xe4uft" in result.out
    assert "_.." in result.out


@pytest.mark.parametrize("format_name", ["table", "csv"])
async def test_names_stay_text_on_a_terminal(tensorboard, format_name):
    _, shown = await on_a_terminal(
        "stdout", "scalars", tensorboard, "--run=red|bold|break", f"--format={format_name}"
    )
    for name in (r"\x1b[31mred\x9b", "[bold]x[/bold] :smile:", r"line\nbreak"):
        assert name in shown
    assert "\x1b[31m" not in shown


@pytest.mark.parametrize("columns", [20, 44, 70])
async def test_a_narrow_terminal_loses_no_name_or_figure(tensorboard, columns):
    arguments = ("scalars", tensorboard, "--run=special")
    _, shown = await on_a_terminal(
        "stdout", *arguments, env={"COLUMNS": str(columns), "NO_COLOR": "1"}
    )
    whole = (await dataloader(*arguments)).out
    rows, all_rows = (re.sub(r"\s", "", text.rpartition("─")[2]) for text in (shown, whole))
    assert sorted(rows) == sorted(all_rows)


async def test_a_closed_standard_error_leaves_the_data_clean(tensorboard):
    result = await dataloader(
        "scalars", tensorboard, "--tag=long", "--format=json", preexec_fn=lambda: os.close(2)
    )
    assert (result.status, len(json.loads(result.out))) == (0, 1)


async def test_progress_is_drawn_on_a_terminal_and_kept_out_of_the_data(tensorboard):
    result, shown = await on_a_terminal(
        "stderr", "scalars", tensorboard, "--tag=metric", "--format=json"
    )
    assert "200/200" in shown
    assert len(json.loads(result.out)) == 200


async def test_sampling_follows_the_servers_own_limit(configured_tensorboard):
    result = await dataloader("scalars", configured_tensorboard, "--run=special", "--format=json")
    flags = {series["tag"]: series["maybe_sampled"] for series in json.loads(result.out)}
    assert flags == {"extreme": False, "long": True}
    assert "limit of 1,100 points: long of special" in result.err


async def test_a_refused_post_is_explained_in_the_summary(proxy):
    proxy.answer(405, only="POST")
    result = await dataloader("scalars", proxy.url, "--run=grid/0[12]", "--tag=wide")
    assert result.status == 0
    [line] = result.err.splitlines()
    assert "1 POST and 2 GETs" in line
    assert "refused" in line


async def test_headers_go_with_every_request(proxy):
    headers = ["--header", "X-Key:a: b", "-H", "Cookie: a=1", "-H", "cookie: b=2"]
    await dataloader("scalars", proxy.url, "--tag=long", *headers)
    sent = {(seen.headers["X-Key"], seen.headers["Cookie"]) for seen in proxy.seen}
    assert sent == {("a: b", "a=1; b=2")}


async def test_a_series_that_vanished_is_reported(proxy):
    async def list_one_more(request):
        if request.path.endswith("/tags"):
            return web.json_response({"grid/00": {"wide": {}}, "deleted": {"wide": {}}})

    proxy.intercept = list_one_more
    result = await dataloader("scalars", proxy.url, "--format=csv")
    assert list(read_csv(result.out)) == [("grid/00", "wide")]
    assert "gone when asked for: wide of deleted" in result.err


@pytest.mark.parametrize(
    ("name", "flags", "start"),
    [
        ("out.CSV", [], "run,tag,"),
        ("out.json", [], "[\n{"),
        ("out.tsv", [], "run\ttag\t"),
        ("out.jsonl", [], '{"run"'),
        ("out.txt", [], "run "),
        ("out.json", ["--format=csv"], "run,tag,"),
    ],
)
async def test_a_file_gets_the_format_of_its_name(tensorboard, tmp_path, name, flags, start):
    result = await dataloader("scalars", tensorboard, "--tag=long", "-o", tmp_path / name, *flags)
    assert (result.status, result.out) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)
