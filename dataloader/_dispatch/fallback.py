"""Whether a loader sends batches or single items."""

import os
from typing import Final

from dataloader._base import primitives
from dataloader.errors import logger

VARIABLE: Final = "DATALOADER_MULTIPLEX"
PROBE_INTERVAL: Final = 60.0

_WORDS: Final = {
    **dict.fromkeys(("", "1", "true", "on", "yes"), True),
    **dict.fromkeys(("0", "false", "off", "no"), False),
}


class Multiplexing:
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

    def note_batches_work(self) -> None:
        self.on = True


def _from_environment() -> bool:
    if not primitives.is_in_environment(b"DATALOADER_MULTIPLEX"):
        return True
    text = os.environ.get(VARIABLE, "")
    setting = _WORDS.get(text.strip().lower())
    if setting is None:
        raise ValueError(f"{VARIABLE} must be 1/0, true/false, on/off or yes/no, not {text!r}")
    return setting
