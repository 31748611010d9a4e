"""The loaders of one name on one hub, and how far their memories can be trusted.

A memory is trusted for `TRUST_SECONDS` past the moment up to which every notice is known to have
been heard. If that is not renewed in time it is emptied, which earns it the same span again.
"""

import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from dataloader._core.table import TRUST_SECONDS
from dataloader._runtime.runtime import Runtime, Signal
from dataloader._tier.backlog import Backlog
from dataloader.codec.keys import NamesAClass, decode_key


class Member(Protocol):
    """One loader, as its topic sees it."""

    def forget_all(self) -> None: ...

    def lapse(self) -> None:
        """Forget all, although nothing is known to have changed."""

    def forget(self, stored: Sequence[bytes], identities: list[Any]) -> None:
        """`identities` has those of the keys that can be decoded."""

    def trust_for(self, seconds: float) -> None: ...


class Topic:
    def __init__(self, runtime: Runtime, backlog: Backlog) -> None:
        self.backlog = backlog
        self.members: weakref.WeakKeyDictionary[Member, None] = weakref.WeakKeyDictionary()
        self.logged: set[object] = set()
        self.left_at = runtime.now()
        # Until the first try at subscribing ends, reads wait for it.
        self.starting = True
        self._runtime, self._started = runtime, Signal(runtime)
        self.is_heard = self._may_have_missed = False
        self._trusted_until = runtime.now() + TRUST_SECONDS

    def leave(self, member: Member) -> None:
        self.members.pop(member, None)
        self.left_at = self._runtime.now()

    def tell(self, keys: Sequence[bytes] | None, *, but: Member | None = None) -> None:
        """Have the loaders forget these keys, or all."""
        members = [member for member in self.members if member is not but]
        identities = None if keys is None or not members else _identities(keys)
        for member in members:
            if keys is None or identities is None:
                member.forget_all()
            else:
                member.forget(keys, identities)

    def lapse(self) -> None:
        for member in list(self.members):
            member.lapse()

    async def wait_until_started(self) -> None:
        try:
            if self.starting:
                await self._started.wait()
        finally:
            self.starting = False

    def note_fetch(self) -> None:
        """A loader is about to cache something, which a later invalidation must reach."""
        if not self.is_heard:
            self._may_have_missed = True

    def heard_up_to(self, moment: float) -> None:
        if self._may_have_missed:
            self.lapse()
        self.is_heard, self._may_have_missed = True, False
        # A store that is asked many times a second need not cost a visit to every loader as often.
        if moment + TRUST_SECONDS > self._trusted_until + TRUST_SECONDS / 10:
            self._trust_until(moment + TRUST_SECONDS)
        self._stop_starting()

    def lost(self) -> None:
        self.is_heard, self._may_have_missed = False, True
        self._stop_starting()

    def lapse_if_due(self) -> float:
        """Says when that will next be. A read would see to it too, but a view makes none."""
        if self._trusted_until <= self._runtime.now():
            self.lapse()
            self._trust_until(self._runtime.now() + TRUST_SECONDS)
        return self._trusted_until

    def _trust_until(self, deadline: float) -> None:
        self._trusted_until = deadline
        for member in list(self.members):
            member.trust_for(deadline - self._runtime.now())

    def _stop_starting(self) -> None:
        self.starting = False
        self._started.send()


def _identities(keys: Sequence[bytes]) -> list[Any] | None:
    identities = []
    for key in keys:
        try:
            identities.append(decode_key(key))
        except NamesAClass:
            continue
        except (TypeError, ValueError):  # from a later release, perhaps: it may mean anything
            return None
    return identities
