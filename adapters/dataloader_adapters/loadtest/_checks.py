"""Checks of the numbers that a load test is given."""

import math


def check_number(name: str, value: float, *, zero: bool = False, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not (math.isfinite(value) and 0 <= value <= most and (zero or value)):
        least = "0 or more" if zero else "above 0"
        limit = "finite" if most == math.inf else f"at most {most:,}"
        raise ValueError(f"{name} must be {least} and {limit}, not {value}")


def check_count(name: str, value: int, *, most: float = math.inf) -> None:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    check_number(name, value, most=most)
