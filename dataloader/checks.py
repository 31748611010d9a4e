"""Checks of single arguments. Each error names the argument."""

import inspect
import math

from dataloader.errors import show


def check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {show(value)}")


def check_callable(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {show(value)}")


def check_plain_function(name: str, value: object) -> None:
    check_callable(name, value)
    if inspect.iscoroutinefunction(value):
        raise TypeError(f"{name} must be a plain function: nothing would await {show(value)}")


def check_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {show(value)}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def check_seconds(name: str, value: object) -> None:
    if not isinstance(value, (int, float)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number of seconds, not {show(value)}")
    if not value >= 0:  # NaN fails this too
        raise ValueError(f"{name} must be 0 seconds or more, not {value}")


def check_finite_seconds(name: str, value: object) -> None:
    check_seconds(name, value)
    if value == math.inf:
        raise ValueError(f"{name} must be finite, or the wait would never end")
