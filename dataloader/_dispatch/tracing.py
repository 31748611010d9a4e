"""Tells recorders of each call, and of the line that asked for it. Without one, it does nothing."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, Final, NamedTuple, Protocol

from dataloader._base.settings import Settings

_NOT_THE_USERS: Final = ("dataloader", "dataloader_adapters", "asyncio", "contextlib")


class Origin(NamedTuple):
    filename: str
    lineno: int
    turn_of: object = None
    """Stands for the loader, if that had nothing else pending: this load came after the others."""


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


def find_origin(turn_of: object = None) -> Origin:
    origin = asked_from.get()
    if origin is not None:
        return origin._replace(turn_of=turn_of)
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    if frame is None:
        return Origin("<unknown>", 0)
    return Origin(frame.f_code.co_filename, frame.f_lineno, turn_of)


def short_path(filename: str) -> str:
    return filename.removeprefix(os.getcwd() + os.sep)
