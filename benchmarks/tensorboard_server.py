"""Write event files and serve them with a real TensorBoard. The adapter's tests use this too."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.summary.writer.event_file_writer import (  # type: ignore[import-untyped]
    EventFileWriter,
)

_FIRST_WALL_TIME = 1_700_000_000.1234567
_BANNER = re.compile(r"TensorBoard \S+ at (http://\S+)")

LOADED_BEFORE_SERVING = ("--load_fast=false", "--reload_task=blocking", "--reload_interval=0")
"""No route says when loading has ended, but with these flags the banner waits for it."""


def write_run(folder: Path, tags: Mapping[str, Iterable[tuple[int, float]]]) -> None:
    """Log each tag's (step, value) pairs."""
    writer = EventFileWriter(str(folder), max_queue_size=10_000)
    for tag, points in tags.items():
        for position, (step, value) in enumerate(points):
            event = Event(wall_time=_FIRST_WALL_TIME + position / 7, step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            writer.add_event(event)
    writer.close()


@contextmanager
def serve(logdir: Path, *flags: str) -> Iterator[str]:
    """Run TensorBoard on a free loopback port, and yield its URL."""
    command = [sys.executable, "-m", "tensorboard.main", "--host=127.0.0.1", "--port=0"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            [*command, f"--logdir={logdir}", *flags],
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "TMPDIR": scratch},
        ) as process,
    ):
        try:
            assert process.stderr is not None
            url = _read_url(process.stderr)
            # Keep reading, or TensorBoard would block once its warnings filled the pipe.
            Thread(target=process.stderr.read).start()
            yield url
        finally:
            process.terminate()


def _read_url(output: Iterable[str]) -> str:
    seen = []
    for line in output:
        if banner := _BANNER.search(line):
            return banner[1]
        seen.append(line)
    raise RuntimeError("TensorBoard did not start:\n" + "".join(seen))
