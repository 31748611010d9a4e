"""Tells recorders of each call, and of the line that asked for it. Without one, it does nothing."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, Final, NamedTuple, Protocol

from dataloader._base.counters import Counters
from dataloader._base.settings import Settings

_NOT_THE_USERS: Final = ("dataloader", "dataloader_adapters", "asyncio", "contextlib")


class Origin(NamedTuple):
    filename: str
    lineno: int
    counters: Counters | None = None
    """The loader's, which also stand for it."""
    calls_before: int = 0
    """How many calls the loader had begun by then."""


class Traced(Protocol):
    @property
    def reason(self) -> str: ...

    @property
    def origin(self) -> Origin | None: ...


recorders: Final[list[Callable[[Settings, list[Any], Traced], None]]] = []
# Each is told of every new loader.
on_build: Final[list[Callable[[Any], object]]] = []
# Set for a load that another thread asked for, whose stack is not this one.
asked_from: Final[ContextVar[Origin | None]] = ContextVar("dataloader_origin", default=None)


def find_origin(counters: Counters | None = None) -> Origin:
    filename, lineno = (asked_from.get() or _users_line())[:2]
    return Origin(filename, lineno, counters, 0 if counters is None else counters.batches)


def _users_line() -> Origin:
    frame: FrameType | None = sys._getframe()
    while frame is not None and _is_plumbing(frame):
        frame = frame.f_back
    return (
        Origin("<unknown>", 0)
        if frame is None
        else Origin(frame.f_code.co_filename, frame.f_lineno)
    )


def _is_plumbing(frame: FrameType) -> bool:
    if str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_THE_USERS:
        return True
    is_asking = frame.f_code.co_name in ("load", "load_many", "load_or_value")
    return is_asking and hasattr(frame.f_locals.get("self"), "_engine_load")  # a subclass's


def short_path(filename: str) -> str:
    return filename.removeprefix(os.getcwd() + os.sep)
