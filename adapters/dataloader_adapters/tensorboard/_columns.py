"""`read_scalars`: a server's points as columns, in one synchronous call."""

import re
import warnings
from typing import Any

import anyio.from_thread

from ._reader import EXPORT_ATTEMPTS, Curve, Reader, describe_vanished
from ._series import Series
from ._transport import Sending

_Pattern = str | re.Pattern[str] | None


def read_scalars(url: str, *, run: _Pattern = None, tag: _Pattern = None) -> dict[str, list[Any]]:
    """Read a running TensorBoard's scalars, as columns for `pandas.DataFrame(...)`.

    The columns are `run`, `tag`, `step`, `wall_time`, `value` and `maybe_sampled`, with a row for
    each point. `run` and `tag` are regular expressions, which may match anywhere in a name.
    """
    runs, tags = _compiled("run", run), _compiled("tag", tag)
    reader = Reader(url, Sending(attempts=EXPORT_ATTEMPTS))

    async def read() -> tuple[list[Series], list[Curve]]:
        async with reader:
            wanted = await reader.find(runs, tags)
            return wanted, await reader.read(wanted, await reader.sample_limit())

    # On a thread of its own, because a notebook's thread already runs an event loop.
    with anyio.from_thread.start_blocking_portal() as portal:
        wanted, curves = portal.call(read)
    if vanished := describe_vanished(wanted, curves):
        warnings.warn(vanished, stacklevel=2)
    return {
        "run": [curve.series.run for curve in curves for _ in curve.points],
        "tag": [curve.series.tag for curve in curves for _ in curve.points],
        "step": [point.step for curve in curves for point in curve.points],
        "wall_time": [point.wall_time for curve in curves for point in curve.points],
        "value": [point.value for curve in curves for point in curve.points],
        "maybe_sampled": [curve.maybe_sampled for curve in curves for _ in curve.points],
    }


def _compiled(name: str, pattern: _Pattern) -> list[re.Pattern[str]]:
    if pattern is None:
        return []
    if not isinstance(pattern, str | re.Pattern):
        raise TypeError(
            f"{name} must be one regular expression, such as 'a|b', not {type(pattern).__name__}"
        )
    try:
        return [re.compile(pattern)]
    except re.error as error:
        raise ValueError(f"{name} is not a valid regular expression: {error}") from None
