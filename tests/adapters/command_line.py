"""Run the `dataloader` command as a process of its own."""

import asyncio
import os
import pty
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from typing import NamedTuple


class Result(NamedTuple):
    status: int
    out: str
    err: str


async def start(*arguments, env=None, **options):
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-W", "error", "-m", "dataloader_adapters.cli", *arguments),
        env={**os.environ, "PYTHONIOENCODING": "utf-8", "TERM": "xterm", **(env or {})},
        **{"stdout": PIPE, "stderr": PIPE, **options},
    )


async def finish(process):
    out, err = await process.communicate()
    return Result(process.returncode, (out or b"").decode(), (err or b"").decode())


async def dataloader(*arguments, **options):
    return await finish(await start(*arguments, **options))


async def on_a_terminal(stream, *arguments, **options):
    """Attach "stdout" or "stderr" to a terminal; return the result and what the terminal got."""
    screen, device = pty.openpty()
    process = await start(*arguments, **{stream: device}, **options)
    os.close(device)
    return await asyncio.gather(finish(process), asyncio.to_thread(_read_screen, screen))


def _read_screen(screen):
    shown = b""
    # Linux reports the end of a terminal's output as an error.
    with open(screen, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    return shown.decode()


def assert_fails_in_one_line(result, cause, status=1):
    assert (result.status, result.out) == (status, "")
    [line] = result.err.splitlines()
    assert line.startswith("dataloader: ")
    assert cause in line
