"""A trace's times, as seconds after its first row."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from ._item_files import BadLine

_DAY = 24 * 3600
_LONGEST_TRACE = 366 * _DAY
_YEAR_5000 = 1e11
# A spreadsheet counts days from 1900, so these are the years 1982 to 2064.
_SERIAL_DATES = (30_000, 60_000)
# A whole time of day, or a whole date. dateutil would also make a date of `1:30` or `1500 ms`.
_WHOLE = re.compile(r"\d:\d\d:\d\d|\w+[-/. ]+\w+[-/., ]+\d\d")
_LONGEST_DATE = 100
_ZONE_NAME = re.compile(r"\b[A-Z]{3,5}$")
_ORDERS = [
    parser.parserinfo(dayfirst=False),
    parser.parserinfo(dayfirst=True),
    parser.parserinfo(yearfirst=True),
]


class Clock:
    """Only the differences between times matter, so 03/04/2026 is fine in a trace of one day."""

    def __init__(self, first: str, line: int) -> None:
        self.latest = 0.0
        self._first, self._line = first, line
        self._starts = _readings(first, line)
        self._fits_days = _SERIAL_DATES[0] < self._starts[0] < _SERIAL_DATES[1]
        self._has_long_fraction = False

    def offset(self, time: str, line: int) -> float:
        readings = _readings(time, line)
        if _ZONE_NAME.findall(time) != _ZONE_NAME.findall(self._first):  # CST has three meanings
            raise BadLine(line, "the time zone changes: write zones as offsets, such as +01:00")
        offsets = {round(a - b, 6) for a, b in zip(readings, self._starts, strict=True)}
        if not (forwards := [offset for offset in offsets if offset >= self.latest]):
            raise BadLine(line, "the time goes backwards: sort the trace by time")
        offset, *others = forwards
        if others:
            raise BadLine(
                line,
                f"the time from {self._first!r} to {time!r} depends on which number is the day:"
                " write dates as 2026-03-14",
            )
        if offset > _LONGEST_TRACE:
            raise BadLine(line, f"the time is over a year after line {self._line}'s")
        self.latest = offset
        if self._fits_days:
            self._fits_days = offset < 1 or abs(math.remainder(readings[0] * _DAY, 1)) < 0.01
            self._has_long_fraction |= round(readings[0], 3) != readings[0]
        return offset

    def check_unit(self) -> None:
        """Call this after the last row."""
        if self._fits_days and self._has_long_fraction:
            raise BadLine(
                self._line,
                f"the time {self._first} seems to be a spreadsheet's count of days: format the"
                " column as a date and time, or count seconds from 0",
            )


def _readings(time: str, line: int) -> list[float]:
    """The time in seconds, for each order in which a date's numbers may be meant."""
    try:
        seconds = float(time)
    except ValueError:
        with suppress(ValueError, OverflowError):
            return [each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in _dates(time)]
        seconds = math.nan
    if not math.isfinite(seconds):
        raise BadLine(line, f"the time {time[:40]!r} is neither seconds nor a date and time")
    if seconds > _YEAR_5000:
        raise BadLine(line, f"the time {time[:40]} seems to be in milliseconds: give seconds")
    return [seconds] * len(_ORDERS)


def _dates(text: str) -> list[datetime]:
    with suppress(ValueError):
        return [datetime.fromisoformat(text.strip())] * len(_ORDERS)
    if len(text) > _LONGEST_DATE or not _WHOLE.search(text):
        raise ValueError(text)
    # Nobody writes the day between the year and the month.
    orders = _ORDERS[-1:] * len(_ORDERS) if re.match(r"\d{4}", text) else _ORDERS
    return [parser.parse(text, order, tzinfos=lambda _, offset: offset or 0) for order in orders]
