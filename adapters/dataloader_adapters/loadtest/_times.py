"""A trace's times, as seconds after its first row. Only the gaps between them must be certain."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil.parser import parse, parserinfo

_DAY = 24 * 3600
# A whole time of day, or a whole date. dateutil would also make a date of `1:30` or `1500 ms`.
_WHOLE = re.compile(r"\d:\d\d:\d\d|\w+[-/. ]+\w+[-/., ]+\d\d")
_ZONE_NAME = re.compile(r":.*\b([A-Z]{3,5})\b")
_ORDERS = [parserinfo(), parserinfo(dayfirst=True), parserinfo(yearfirst=True)]


class Clock:
    def __init__(self, first: str) -> None:
        self._first, self._starts = first, _readings(first)
        self._latest, self._decimals = 0.0, 0
        self._may_be_days = self._fits_days = True

    def offset(self, time: str) -> float:
        readings = _readings(time)
        offsets = {round(a - b, 6) for a, b in zip(readings, self._starts, strict=True)}
        if not (forwards := [each for each in offsets if self._latest <= each <= 366 * _DAY]):
            raise ValueError("the time goes backwards or over a year ahead: sort or mend the trace")
        if len(forwards) > 1 or _ZONE_NAME.findall(time) != _ZONE_NAME.findall(self._first):
            raise ValueError(
                f"the time from {self._first!r} to {time!r} depends on which number is the day,"
                " or on what a zone's name means: write times as 2026-03-14 10:00:00+01:00"
            )
        self._latest, number = forwards[0], readings[0]
        # A spreadsheet counts days: 0 to 1 for a time of day, and these for 1982 to 2064.
        self._may_be_days &= 0 <= number < 1 or 30_000 < number < 60_000
        if self._may_be_days:
            decimals = len(f"{number:.9f}".rstrip("0").partition(".")[2])
            self._fits_days &= abs(round(number * _DAY) / _DAY - number) <= 0.51 / 10**decimals
            self._decimals = max(self._decimals, decimals)
        return self._latest

    def end(self) -> float:
        """Long decimals that all come to whole seconds settle it. Short ones cannot."""
        doubt = "a spreadsheet's count of days: if so, format the column as a date and time"
        if self._may_be_days and self._fits_days and self._decimals > 4:
            raise ValueError(f"the times seem to be {doubt}; if not, round them to milliseconds")
        if self._may_be_days:
            logging.getLogger(__name__).warning("The times, read as seconds, may be %s.", doubt)
        return self._latest


def _readings(time: str) -> list[float]:
    """The time in seconds, for each order in which a date's numbers may be meant."""
    with suppress(ValueError):
        if abs(seconds := float(time)) < 1e11:  # more would be milliseconds since 1970
            return [seconds] * len(_ORDERS)
    with suppress(ValueError, OverflowError):
        return [each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in _dates(time)]
    raise ValueError(f"the time {time[:40]!r} is neither seconds (not milliseconds) nor a date")


def _dates(text: str) -> list[datetime]:
    with suppress(ValueError):
        return [datetime.fromisoformat(text.strip())] * len(_ORDERS)
    if len(text) > 100 or not _WHOLE.search(text):
        raise ValueError(text)
    text = re.sub(r"(?<=/\d{4}):", " ", text)  # an access log's 14/Mar/2026:10:00:00
    # Nobody writes the day between the year and the month.
    orders = _ORDERS[-1:] * len(_ORDERS) if re.match(r"\d{4}", text) else _ORDERS
    return [parse(text, order, tzinfos=lambda _, offset: offset or 0) for order in orders]
