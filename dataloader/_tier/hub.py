"""What the loaders on one store and one loop share: its connections and its subscription."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Sequence
from contextvars import Context
from typing import Any, Final, Protocol

import anyio

from dataloader import codec
from dataloader._runtime.protocol import Cancellable
from dataloader._runtime.runtime import Runtime, Signal
from dataloader._tier.backlog import Backlog
from dataloader._tier.health import RETRY_SECONDS, Link
from dataloader.errors import logger
from dataloader.stores.formats import unpack_notice
from dataloader.stores.operations import describe_failure
from dataloader.stores.protocol import Store

LINGER_SECONDS: Final = 5.0
CLOSING_SECONDS: Final = 2.0

_hubs: Final[dict[tuple[Runtime, str | int], Hub]] = {}
# Invalidations that their loop did not live to deliver, by store and name, for the next loop.
_left_over: Final[dict[tuple[str | int, str], list[list[bytes] | None]]] = {}


class Member(Protocol):
    """One loader, as its hub sees it."""

    name: str

    def forget(self, identities: list[Any] | None) -> None: ...


def hub_for(runtime: Runtime, target: str | Store) -> Hub:
    address = runtime, target if isinstance(target, str) else id(target)
    if address not in _hubs:
        for hub in list(_hubs.values()):
            if hub.link.runtime.is_closed():  # without cancelling its tasks
                hub.unregister()
        _hubs[address] = Hub(address, Link(runtime, target))
    return _hubs[address]


async def _wait_for_ever(runtime: Runtime) -> None:
    await runtime.promise(None, None)


class Hub:
    def __init__(self, address: tuple[Runtime, str | int], link: Link) -> None:
        self.link = link
        self.sender = os.urandom(8)
        self._ended = False
        self.logged: set[tuple[str, object]] = set()
        # Until the first try at subscribing ends, reads wait for it.
        self.starting = True
        self._address = address
        self._members: dict[str, weakref.WeakSet[Member]] = {}
        self._backlogs: dict[str, Backlog] = {}
        self._listening = self._may_have_missed = self._warned = False
        self._started = Signal(link.runtime)
        self._linger: Cancellable | None = None
        self._task = link.runtime.spawn(self._live(), Context())
        self._task.add_done_callback(self._end)
        # Only a shutdown cancels this one. The other is also cancelled by a store's own timeouts.
        self._lookout = link.runtime.spawn(_wait_for_ever(link.runtime), Context())

    @property
    def ended(self) -> bool:
        """True from the moment that its loop starts to shut down: no task may be started then."""
        return self._ended or bool(self._lookout.cancelling())

    # Loaders come and go.

    def attach(self, member: Member) -> Backlog:
        if self._linger is not None:
            self._linger.cancel()
            self._linger = None
        self._members.setdefault(member.name, weakref.WeakSet()).add(member)
        backlog = self._backlogs.get(member.name)
        if backlog is None:
            backlog = self._backlogs[member.name] = Backlog(self.link, member.name, self.sender)
        for keys in _left_over.pop((self._address[1], member.name), ()):
            backlog.add(keys)
        return backlog

    def detach(self, member: Member) -> None:
        members = self._members.get(member.name)
        if members is not None and member in members:
            members.remove(member)
            if not members:
                del self._members[member.name]
                if not self._backlogs[member.name]:
                    del self._backlogs[member.name]
            if not any(self._members.values()) and not self.ended:
                self._linger = self.link.runtime.call_later(LINGER_SECONDS, self._close_if_done)

    def _close_if_done(self) -> None:
        if any(self._backlogs.values()):
            self._linger = self.link.runtime.call_later(LINGER_SECONDS, self._close_if_done)
        else:
            self._end(None)
            self._task.cancel()

    def _end(self, task: object) -> None:
        if not self._ended:
            self.unregister()
            self._started.send()
            self._lookout.cancel()
            if self._linger is not None:
                self._linger.cancel()

    def unregister(self) -> None:
        self._ended, self.starting = True, False
        _hubs.pop(self._address, None)
        for name, backlog in self._backlogs.items():
            if backlog:
                logger.warning("a loop has ended with invalidations that %s lacks", self.link.label)
                _left_over.setdefault((self._address[1], name), []).append(backlog.undelivered())

    # Invalidations reach their memory.

    def tell(self, name: str, keys: Sequence[bytes] | None, *, but: Member | None = None) -> None:
        members = [member for member in self._members.get(name, ()) if member is not but]
        if members:
            identities = None if keys is None else [codec.decode_key(key) for key in keys]
            for member in members:
                member.forget(identities)

    async def wait_until_started(self) -> None:
        try:
            if self.starting:
                await self._started.wait()
        finally:
            self.starting = False

    def note_fetch(self) -> None:
        """A loader is about to cache something, which a later invalidation must reach."""
        if not self._listening:
            self._may_have_missed = True

    async def _live(self) -> None:
        try:
            while True:
                began = self.link.runtime.now()
                await self._listen()
                await anyio.sleep(max(0, began + RETRY_SECONDS - self.link.runtime.now()))
        except anyio.get_cancelled_exc_class():
            self._end(None)
            if isinstance(self._address[1], str):  # a `Store` object is its owner's to close
                with (
                    anyio.move_on_after(CLOSING_SECONDS, shield=True),
                    contextlib.suppress(Exception),
                ):
                    await self.link.store.aclose()
            raise

    async def _listen(self) -> None:
        try:
            async with contextlib.aclosing(self.link.store.notices()) as notices:
                async for notice in notices:
                    self._hear(notice)
        except Exception as error:
            if not self._warned:
                self._warned = True
                cause = describe_failure(error, self.link.url)
                logger.warning("cannot hear invalidations from %s: %s", self.link.label, cause)
        self._listening, self._may_have_missed, self.starting = False, True, False
        self._started.send()

    def _hear(self, data: bytes) -> None:
        if not data:
            if self._listening or self._may_have_missed:
                self._tell_everyone()
            self._listening = True
            self._may_have_missed = self._warned = self.starting = False
            self._started.send()
            return
        try:
            notice = unpack_notice(data)
            if notice.sender != self.sender:
                self.tell(notice.name, notice.keys)
        except ValueError:  # from a later version, perhaps: it may have meant anything
            self._tell_everyone()

    def _tell_everyone(self) -> None:
        for name in list(self._members):
            self.tell(name, None)
