"""What `--watch` knows now: each series' last points, and how the server is doing."""

import asyncio

from ...tensorboard import Point, Series
from ...tensorboard._reader import Curve


class Picture:
    def __init__(self) -> None:
        # Nothing is dropped: a server that has just restarted lists its runs only bit by bit.
        self._points: dict[Series, list[Point]] = {}
        self.current: set[Series] = set()
        """The series that the server still has."""
        self.revision = 0
        """Goes up when any points change."""
        self.sample_limit: int | None = None
        self.updated_at: str | None = None
        """When a round of requests last succeeded."""
        self.in_round = True
        self.trouble: str | None = None
        self.waiting_for: str | None = None
        self.changed = asyncio.Event()

    def put(self, series: Series, points: list[Point]) -> None:
        self.current.add(series)
        held = self._points.get(series)
        if held is None or not _same(held, points):
            self._points[series] = points
            self.revision += 1

    def curves(self) -> list[Curve]:
        return [
            Curve(series, points, len(points) == self.sample_limit)
            for series, points in sorted(self._points.items())
        ]

    def notice(self) -> str | None:
        """Why what is shown is not simply what the server has."""
        if self.trouble:
            return f"{self.trouble}; keeping the last values and trying again"
        if gone := len(self._points) - len(self.current):
            return f"{gone:,} series no longer on the server; keeping the last values"
        return self.waiting_for and f"waiting: {self.waiting_for}"


def _same(old: list[Point], new: list[Point]) -> bool:
    # NaN differs from itself, but its text does not.
    return len(old) == len(new) and all(
        a == b or repr(a) == repr(b) for a, b in zip(old, new, strict=True)
    )
