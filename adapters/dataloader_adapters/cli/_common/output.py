"""Where a command's data goes: standard output, or a file that is replaced whole or not at all."""

import io
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from .errors import CommandError

STANDARD_OUTPUT = "-"


def check_output(name: str) -> None:
    """Refuse the usual mistakes before any time is spent on fetching."""
    if name == STANDARD_OUTPUT:
        return
    path = os.path.expanduser(name)
    if not os.path.basename(path) or os.path.isdir(path):
        raise CommandError(f"cannot write '{name}': name a file, not a folder")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise CommandError(f"cannot write '{name}': its folder does not exist")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise CommandError(f"cannot write '{name}': it is read-only")


@contextmanager
def open_output(name: str, *, always_utf8: bool = False) -> Iterator[TextIO]:
    """Files are UTF-8. Standard output has the locale's encoding, unless `always_utf8`."""
    try:
        with _standard_output(always_utf8) if name == STANDARD_OUTPUT else _file(name) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        place = "to standard output" if name == STANDARD_OUTPUT else f"'{name}'"
        raise CommandError(f"cannot write {place}: {error.strerror or error}") from error


@contextmanager
def _standard_output(always_utf8: bool) -> Iterator[TextIO]:
    if sys.stdout is None:
        raise CommandError("cannot write to standard output: it is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = "utf-8" if always_utf8 else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="")
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError:
        # Python flushes what is left as it exits, and would complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _file(name: str) -> AbstractContextManager[TextIO]:
    path = Path(os.path.expanduser(name))
    if path.is_relative_to("/dev/fd") or path.parent == Path("/dev") or path.is_fifo():
        # A device or a pipe cannot be replaced; appending keeps `-o /dev/stdout >> log` whole.
        return _open_text(path, "a")
    return _replacing(Path(os.path.realpath(path)))


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    draft = path.with_name(f".dataloader-{secrets.token_hex(8)}.tmp")
    try:
        with _open_text(draft, "x") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _open_text(path: Path, mode: str) -> TextIO:
    return io.TextIOWrapper(
        path.open(f"{mode}b"), encoding="utf-8", errors="backslashreplace", newline=""
    )
