"""The `Retry-After` header, and the error that carries it to the loader."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from dataloader import RetryAfter

# The standard has whole seconds, but some servers send a fraction.
_SECONDS = re.compile(r"\d{1,12}(\.\d+)?", re.ASCII)


class AskedToWait(RetryAfter):
    """A client mixes in its error for a busy server, which a caller gets for too long a wait."""

    def __init__(self, seconds: float, answer: str) -> None:
        super().__init__(seconds)
        self.args = seconds, answer

    def __str__(self) -> str:
        return f"{self.args[1]}: it asked for a wait of {self.seconds:g} s"


def seconds_asked(headers: Mapping[str, str]) -> float | None:
    """`None` if the header is absent, or is neither seconds nor a date."""
    text = headers.get("Retry-After", "").strip()
    if _SECONDS.fullmatch(text):
        return float(text)
    until = _date(text)
    if until is None:
        return None
    # By the server's own clock, as ours may differ from it by more than the wait.
    now = _date(headers.get("Date", "")) or datetime.now(UTC)
    return (until - now).total_seconds()


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC)
