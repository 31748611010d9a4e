"""`dataloader scalars --watch`, against a real TensorBoard."""

import asyncio
import json
import os
import pty
import re
import signal
import termios
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest
from aiohttp import web
from yarl import URL

from benchmarks.tensorboard_server import LOADED_BEFORE_SERVING, serve, write_run

from .command_line import assert_fails_in_one_line, dataloader, finish, start


@asynccontextmanager
async def watching(url, *arguments, **options):
    def accept_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = await start(
        "scalars", url, "--watch=0.05", *arguments, preexec_fn=accept_interrupts, **options
    )
    try:
        async with asyncio.timeout(90):
            yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def interrupt(process):
    process.send_signal(signal.SIGINT)
    return await finish(process)


async def notice(process):
    return (await process.stderr.readline()).decode().rstrip()


class Terminal:
    async def __aenter__(self):
        screen, self.device = pty.openpty()
        self.resize(24, 100)
        self._reader = asyncio.StreamReader()
        self._transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self._reader), os.fdopen(screen, "rb", 0)
        )
        sizeless = {"COLUMNS": "", "LINES": ""}
        self.options = {"stdin": self.device, "stdout": self.device, "env": sizeless}
        return self

    async def __aexit__(self, *exc_info):
        self._transport.close()
        os.close(self.device)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.device, (rows, columns))

    async def frame_with(self, pattern):
        while True:
            drawn = (await self._reader.readuntil(b"\x1b[J")).decode().rpartition("\x1b[H")[2]
            frame = re.sub(r"\x1b\[[\d;]*[mKJ]", "", drawn)
            if re.search(pattern, frame):
                return frame


async def rounds(proxy, count):
    """Wait until that many more rounds have begun."""
    begun = asyncio.Semaphore(0)

    async def intercept(request):
        if request.path.endswith("/tags"):
            begun.release()

    proxy.intercept = intercept
    for _ in range(count):
        await begun.acquire()


async def test_the_table_outlives_a_restart_and_gains_the_new_run(tmp_path):
    write_run(tmp_path / "before" / "first", {"loss": [(0, 0.75)]})
    write_run(tmp_path / "after" / "first", {"loss": [(0, 0.75), (1, 0.25)]})
    write_run(tmp_path / "after" / "second", {"loss": [(0, 0.125)]})
    async with Terminal() as terminal, AsyncExitStack() as stack:
        with serve(tmp_path / "before", *LOADED_BEFORE_SERVING) as url:
            process = await stack.enter_async_context(watching(url, **terminal.options))
            await terminal.frame_with(r"first +loss +1 +0 +0\.75")
        assert "0.75" in await terminal.frame_with("the server is away: cannot connect")
        with serve(tmp_path / "after", *LOADED_BEFORE_SERVING, f"--port={URL(url).port}"):
            await terminal.frame_with(r"updated \S+\s+run (?s:.*)0\.25(?s:.*)second .*0\.125")
            assert await interrupt(process) == (130, "", "")


async def test_the_table_fits_the_terminal_as_it_is_resized(tensorboard):
    async with (
        Terminal() as terminal,
        watching(tensorboard, "--tag=wide", "--watch=3600", **terminal.options),
    ):
        frame = await terminal.frame_with("70 series, updated")
        assert len(frame.splitlines()) < 24
        assert f"{70 - frame.count('grid/')} more" in frame
        terminal.resize(80, 100)
        assert "more" not in await terminal.frame_with("grid/69")


async def test_names_stay_text_on_the_terminal(tensorboard):
    async with Terminal() as terminal, watching(tensorboard, "--tag=awkward", **terminal.options):
        frame = await terminal.frame_with("12 series")
    assert r"\x1b[31mred\x9b" in frame
    assert "[bold]x[/bold] :smile:" in frame


@pytest.mark.parametrize("format_name", ["table", "json"])
async def test_a_pipe_gets_unchanged_data_once(proxy, format_name):
    arguments = ("--tag=extreme", f"--format={format_name}")  # It holds a NaN.
    once = await dataloader("scalars", proxy.url, *arguments)
    async with watching(proxy.url, *arguments) as process:
        await rounds(proxy, 4)
        assert await interrupt(process) == (130, once.out, "watching 1 series\n")


async def test_a_round_takes_one_request_for_each_tag_and_64_runs(proxy):
    async with watching(proxy.url, "--tag=wide", "--watch=3600") as process:
        assert await notice(process) == "watching 70 series"
    assert sorted(proxy.batch_sizes()) == [6, 64]


async def test_a_file_follows_the_server_and_loses_nothing(proxy, tmp_path):
    path, listed = tmp_path / "out.json", {}

    async def list_some(request):
        if request.path.endswith("/tags"):
            return web.json_response({run: {"wide": {}} for run in listed})

    def runs():
        return [record["run"] for record in json.loads(path.read_text())]

    proxy.intercept = list_some
    async with watching(proxy.url, "-o", path) as process:
        assert re.match("waiting: .* has no scalars", await notice(process))
        assert not path.exists()
        listed = {"grid/01"}
        assert (await notice(process), runs()) == ("watching 1 series", ["grid/01"])
        proxy.answer(500, only="POST")
        proxy.intercept = _first_of(list_some, proxy.intercept)
        assert re.match("the server failed: .* 500", await notice(process))
        listed, proxy.intercept = {"grid/00"}, list_some
        while "1 series no longer on the server" not in (said := await notice(process)):
            assert said == "watching 1 series"  # A round that had already listed the runs.
        assert runs() == ["grid/00", "grid/01"]
        listed = {"grid/00", "grid/01"}
        assert await notice(process) == "watching 2 series"
        assert await interrupt(process) == (130, "", "")


def _first_of(one, other):
    async def intercept(request):
        response = await one(request)
        return await other(request) if response is None else response

    return intercept


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        (["--watch=1"], "Connection refused", 1),
        (["--watch=0"], "seconds above zero", 2),
        (["--watch=1", "--format=csv"], "add -o FILE", 2),
    ],
)
async def test_a_bad_start_fails_in_one_line(unserved_url, arguments, cause, status):
    assert_fails_in_one_line(await dataloader("scalars", unserved_url, *arguments), cause, status)


async def test_a_closed_pipe_ends_it_quietly(tensorboard):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    async with watching(tensorboard, "--tag=extreme", stdout=writing_end) as process:
        os.close(writing_end)
        assert await finish(process) == (141, "", "")
