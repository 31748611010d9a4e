"""Tells recorders of each call, and of the line that asked for it. Without one, it does nothing."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, Final, NamedTuple

from dataloader._base.settings import Settings

_NOT_THE_USERS: Final = ("dataloader", "dataloader_adapters", "asyncio", "contextlib")


class Origin(NamedTuple):
    filename: str
    lineno: int
    was_idle: bool = False
    """The loader had nothing else pending, so this load came after the others had ended."""


Recorder = Callable[[Settings, list[Any], str, Origin | None], None]

recorders: Final[list[Recorder]] = []
# Each is told of every new loader.
on_build: Final[list[Callable[[Any], object]]] = []
# Set for a load that another thread asked for, whose stack is not this one.
asked_from: Final[ContextVar[Origin | None]] = ContextVar("dataloader_origin", default=None)


def find_origin(was_idle: bool = False) -> Origin:
    origin = asked_from.get()
    if origin is not None:
        return origin._replace(was_idle=was_idle)
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    if frame is None:
        return Origin("<unknown>", 0)
    return Origin(frame.f_code.co_filename, frame.f_lineno, was_idle)
