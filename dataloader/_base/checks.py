"""Checks of single arguments. Each error names the argument."""

import inspect
import math
from inspect import CO_COROUTINE
from numbers import Integral, Number
from types import FunctionType, MethodType
from typing import Any

from dataloader.errors import show


def check_type(name: str, value: object, kind: type, example: str = "") -> None:
    if not isinstance(value, kind):
        cure = example and f": write {name}={example}"
        raise TypeError(f"{name} must be a {kind.__name__}, not {show(value)}{cure}")


def check_callable(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {show(value)}")


def is_async(function: object) -> bool:
    # `inspect` would take a tenth of a short-lived loader's time to say the same.
    if type(function) is MethodType:
        function = function.__func__
    if type(function) is FunctionType and not function.__dict__:  # else it may be marked as one
        return bool(function.__code__.co_flags & CO_COROUTINE)
    return inspect.iscoroutinefunction(function)


def check_plain_function(name: str, value: object) -> None:
    check_callable(name, value)
    if is_async(value):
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


def check_timeout(name: str, value: object) -> None:
    check_seconds(name, value)
    if value == 0:
        raise ValueError(f"{name} must be over 0 seconds")


def check_span(name: str, value: object) -> None:
    check_timeout(name, value)
    check_finite_seconds(name, value)


def check_amount(name: str, value: object) -> None:
    if not isinstance(value, (int, float)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {show(value)}")
    if not value > 0:
        raise ValueError(f"{name} must be over 0, not {value}")


def measure(name: str, result: Any) -> float:
    """What a user's function gave as a weight or a size, which may be a numpy number."""
    if type(result) not in (int, float):
        if not isinstance(result, Number):
            raise TypeError(f"{name} must return a number, not {show(result)}")
        result = int(result) if isinstance(result, Integral) else float(result)  # type: ignore[arg-type]
    if not result >= 0:
        raise ValueError(f"{name} must return 0 or more, not {result}")
    return result  # type: ignore[no-any-return]
