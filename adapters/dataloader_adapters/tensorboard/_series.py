"""The loader's items and values, and how TensorBoard's JSON becomes them.

A decoder raises `TypeError`, `ValueError` or `AttributeError` for JSON of another shape.
"""

from operator import index
from typing import Any, NamedTuple

DEFAULT_SAMPLE_LIMIT = 1000


class Series(NamedTuple):
    """One curve: the values that one run logged under one tag."""

    run: str
    tag: str


class Point(NamedTuple):
    """One logged value. `wall_time` is in seconds since the epoch; `value` may be NaN."""

    wall_time: float
    step: int
    value: float


def tag_of(series: Series) -> str:
    match series:
        case (str(), str() as tag):
            return tag
    raise TypeError(f"expected Series(run, tag) with two strings, got {series!r}")


def decode_points(rows: Any) -> list[Point]:
    if not isinstance(rows, list):
        raise TypeError("points come as a list")
    # float() also reads "NaN", "Infinity" and "-Infinity", which arrive as strings.
    return [Point(float(wall_time), index(step), float(value)) for wall_time, step, value in rows]


def decode_points_by_run(answer: Any) -> dict[str, list[Point]]:
    return {run: decode_points(rows) for run, rows in answer.items()}


def decode_tags(answer: Any) -> dict[str, list[str]]:
    return {run: sorted(answer[run].keys()) for run in sorted(answer.keys())}


def decode_sample_limit(environment: Any) -> int:
    match environment:
        case {"debug": {"flags": {"samples_per_plugin": {"scalars": int(limit)}}}}:
            return limit
    return DEFAULT_SAMPLE_LIMIT
