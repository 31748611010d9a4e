"""Choosing series by name and reading them all, for `read_scalars` and the commands."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

from dataloader import NotFound

from .._text import some
from ._board import TensorBoard
from ._errors import NoSeries, TensorBoardError
from ._series import Point, Series
from ._transport import Sending

EXPORT_ATTEMPTS = 3


class Curve(NamedTuple):
    series: Series
    points: list[Point]
    maybe_sampled: bool


class Reader(TensorBoard):
    def __init__(
        self,
        url: str,
        sending: Sending,
        *,
        headers: Mapping[str, str] | None = None,
        multiplex: bool | None = None,
    ) -> None:
        self._sending = sending
        super().__init__(url, headers=headers, multiplex=multiplex)
        self.address = self._transport.address

    @property
    def requests(self) -> Counter[str]:
        """What was sent, by HTTP method. Clear it to count from now on."""
        return self._transport.sent

    async def sample_limit(self) -> int:
        return await self._errands.run(self._routes.sample_limit)

    async def find(
        self, runs: Sequence[re.Pattern[str]] = (), tags: Sequence[re.Pattern[str]] = ()
    ) -> list[Series]:
        """The series whose run and tag each match one of their patterns, if there are any."""
        found = [Series(run, tag) for run, names in (await self.tags()).items() for tag in names]
        if not found:
            raise NoSeries(
                f"{self.address} has no scalars: check its --logdir, or wait until it has loaded"
            )
        return _matching(_matching(found, "run", runs), "tag", tags)

    async def read(
        self, wanted: list[Series], sample_limit: int, advance: Callable[[], object] = lambda: None
    ) -> list[Curve]:
        """The curves in the order of `wanted`, less those that vanished after they were listed."""
        loaded: dict[Series, Curve] = {}
        async with aclosing(self.scalars.stream(wanted, return_exceptions=True)) as arrivals:
            async for series, outcome in arrivals:
                if not isinstance(outcome, BaseException):
                    loaded[series] = Curve(series, outcome, len(outcome) == sample_limit)
                elif not isinstance(outcome, NotFound):
                    raise outcome
                advance()
        if not loaded:
            raise TensorBoardError(f"{self.address} lists these series but has no data for them")
        return [loaded[series] for series in wanted if series in loaded]


def describe_vanished(wanted: list[Series], curves: list[Curve]) -> str | None:
    read = {curve.series for curve in curves}
    gone = [series for series in wanted if series not in read]
    if not gone:
        return None
    return f"{len(gone):,} series listed but gone when asked for: {some_series(gone)}"


def some_series(series: list[Series]) -> str:
    return some([f"{tag} of {run}" for run, tag in series])


def _matching(found: list[Series], field: str, patterns: Sequence[re.Pattern[str]]) -> list[Series]:
    if not patterns:
        return found
    names = sorted({getattr(series, field) for series in found})
    matching = {name for name in names if any(each.search(name) for each in patterns)}
    if not matching:
        asked = " or ".join(f"'{each.pattern}'" for each in patterns)
        raise NoSeries(
            f"no {field} matches the regular expression {asked}; choose among {some(names)}"
        )
    return [series for series in found if getattr(series, field) in matching]
