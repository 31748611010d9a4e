"""Whether a loader sends batches or single items."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Final

from dataloader.errors import logger
from dataloader.waiter import NOBODY

if TYPE_CHECKING:
    from dataloader.batch import Batch

VARIABLE: Final = "DATALOADER_MULTIPLEX"
PROBE_INTERVAL: Final = 60.0

_RAW_VARIABLE: Final = VARIABLE if os.name == "nt" else VARIABLE.encode()
_WORDS: Final = {
    **dict.fromkeys(("", "1", "true", "on", "yes"), True),
    **dict.fromkeys(("0", "false", "off", "no"), False),
}


class Multiplexing:
    __slots__ = ("_next_probe", "forced", "on")

    def __init__(self, argument: bool | None) -> None:
        self.forced = argument is True
        self.on = _from_environment() if argument is None else argument
        self._next_probe: float | None = None

    def fall_back(self, now: float, label: str, refusal: Exception) -> None:
        if self.on:
            logger.warning(
                "%s now sends one item a call, and tries a batch again once a minute: %r",
                label,
                refusal,
            )
        self.on = False
        self._next_probe = now + PROBE_INTERVAL

    def claim_probe(self, now: float) -> bool:
        """True if it is time to try one batch again."""
        if self._next_probe is None or now < self._next_probe:
            return False
        self._next_probe = now + PROBE_INTERVAL
        return True

    def shift_clock(self, seconds: float) -> None:
        if self._next_probe is not None:
            self._next_probe += seconds


def send_singly(batch: Batch) -> None:
    """Give each item that is still wanted a batch of its own."""
    dispatcher, singles = batch.dispatcher, {}
    for key, waiter in list(batch.waiters.items()):
        if waiter is NOBODY:
            dispatcher.flights.drop(batch, key)
            continue
        single = singles[key] = batch.heir()
        single.single = True
        if batch.claims is not None:
            single.claims, single.disturbed = {}, True
        dispatcher.flights.move(key, batch, single)
    dispatcher.retire(batch, singles)
    for single in singles.values():
        dispatcher.slots.submit(single)


def _from_environment() -> bool:
    # Asking `os.environ` for an unset name raises twice inside, which is half of building a loader.
    if _RAW_VARIABLE not in getattr(os.environ, "_data", (_RAW_VARIABLE,)):
        return True
    text = os.environ.get(VARIABLE, "")
    setting = _WORDS.get(text.strip().lower())
    if setting is None:
        raise ValueError(f"{VARIABLE} must be 1/0, true/false, on/off or yes/no, not {text!r}")
    return setting
