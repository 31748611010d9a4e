"""What the loaders on one store and one loop share: its connections and its subscription."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any, Final

import anyio

from dataloader._core.table import TRUST_SECONDS
from dataloader._runtime.protocol import Cancellable
from dataloader._runtime.runtime import Runtime
from dataloader._tier.backlog import Backlog, Change
from dataloader._tier.brake import Brake
from dataloader._tier.health import Link
from dataloader._tier.hearing import CLOSING_SECONDS, Hearing
from dataloader._tier.topic import Member, Topic
from dataloader.errors import logger
from dataloader.stores.protocol import Store

LINGER_SECONDS: Final = 5.0
SHUTDOWN_SECONDS: Final = 5.0
# Enough for the calls that a shutdown has cancelled to end, and give up their leases.
TURNS_TO_END_CALLS: Final = 4

_hubs: Final[dict[tuple[Runtime, str | int], Hub]] = {}
# Those whose tasks were cancelled. If the loop goes on, new loaders must share them with the old.
_stopped: Final = weakref.WeakValueDictionary[tuple[Runtime, str | int], "Hub"]()
# Changes that their loop did not live to deliver, by store and name, for the next loop.
# Each keeps its store alive, or another could be given that store's `id`.
_left_over: Final[dict[tuple[str | int, str], list[tuple[Change, Store]]]] = {}


def hub_for(runtime: Runtime, target: str | Store) -> Hub:
    address = runtime, target if isinstance(target, str) else id(target)
    if (stopped := _stopped.get(address)) is not None:
        return stopped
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
        self.brake = Brake(link.runtime)
        # What each loader that holds a lease has left to do if the loop ends.
        self.unfinished: dict[Callable[[], Awaitable[None]], None] = {}
        self._address = address
        self._topics: dict[str, Topic] = {}
        self._start()

    def _start(self) -> None:
        link = self.link
        self._ended = False
        self._finished_at: float | None = None
        self._hearing = Hearing(link, self.sender, self._topics)
        self._tidying: Cancellable | None = None
        self._task = link.runtime.spawn(self._live(), Context())
        self._task.add_done_callback(self._never_lived)
        # Only a shutdown cancels this one. The other is also cancelled by its own timeouts.
        self._lookout: Any = link.runtime.spawn(_wait_for_ever(link.runtime), Context())

    @property
    def ended(self) -> bool:
        """True from the moment that its loop starts to shut down: no task may be started then."""
        return self._ended or bool(self._lookout.cancelling()) or self.link.runtime.is_closed()

    def resume_if_due(self) -> None:
        """Its tasks were cancelled, yet the loop goes on, as one does that tidies between jobs."""
        if self._finished_at is None:
            return
        # A task that has swallowed a cancellation looks like a shutdown for as long as it lives.
        is_recent = self.link.runtime.now() < self._finished_at + SHUTDOWN_SECONDS
        if is_recent and self.link.runtime.shows_signs_of_shutdown():
            return
        _hubs[self._address] = _stopped.pop(self._address, self)
        self.link.reopen()
        self._start()
        for name, topic in self._topics.items():
            topic.starting = True
            if topic.backlog:
                self._inherit(name, topic.backlog, topic.backlog.timeout)
                topic.backlog.deliver_later()

    # Loaders come and go.

    def attach(self, member: Member, name: str, timeout: float) -> Topic:
        topic = self._topics.get(name)
        if topic is None:
            backlog = Backlog(self.link, name, self.sender, lambda: not self.ended)
            topic = self._topics[name] = Topic(self.link.runtime, backlog)
            self._hearing.catch_up_now()
        topic.members[member] = None
        member.trust_for(TRUST_SECONDS)
        self._inherit(name, topic.backlog, timeout)
        return topic

    def _inherit(self, name: str, backlog: Backlog, timeout: float) -> None:
        for change, _ in _left_over.pop((self._address[1], name), ()):
            backlog.inherit(change, timeout)

    def detach(self, member: Member, topic: Topic) -> None:
        topic.leave(member)
        if self._tidying is None and not self.ended:
            self._tidying = self.link.runtime.call_later(LINGER_SECONDS, self._tidy)

    def _tidy(self) -> None:
        """Drop each topic that has had no loader for a while, and close after the last."""
        now, waits, self._tidying = self.link.runtime.now(), [], None
        for name, topic in list(self._topics.items()):
            if not topic.members:
                left = LINGER_SECONDS if topic.backlog else topic.left_at + LINGER_SECONDS - now
                if left > 0:
                    waits.append(left)
                else:
                    del self._topics[name]
        if waits:
            self._tidying = self.link.runtime.call_later(min(waits), self._tidy)
        elif not self._topics:
            self._end()
            self._task.cancel()

    # Ending

    async def _live(self) -> None:
        self._task.remove_done_callback(self._never_lived)
        try:
            await self._hearing.run()
        except GeneratorExit:  # collected with a closed loop
            raise
        except BaseException:
            self._end()
            try:
                with anyio.CancelScope(shield=True):
                    await self._finish()
            finally:
                self.unregister()
            raise

    def _never_lived(self, task: object) -> None:
        self._end()
        self.unregister()

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self._give_up_address()
            self._hearing.stop()
            self._lookout.cancel()
            if self._tidying is not None:
                self._tidying.cancel()

    async def _finish(self) -> None:
        """`asyncio.run` waits for this, so the next job need not wait for this one's leases."""
        try:
            for _ in range(TURNS_TO_END_CALLS if self.unfinished else 0):
                await self.link.runtime.next_turn()
            while self.unfinished:
                await self.unfinished.popitem()[0]()
            for topic in list(self._topics.values()):
                if topic.backlog and not self.link.is_sick:
                    await topic.backlog.try_once()
        finally:
            await self._hearing.unsubscribe()
            if isinstance(self._address[1], str):  # a `Store` object is its owner's to close
                with anyio.move_on_after(CLOSING_SECONDS), contextlib.suppress(Exception):
                    await self.link.store.aclose()

    def unregister(self) -> None:
        self._ended, self._finished_at = True, self.link.runtime.now()
        self._give_up_address()
        for name, topic in self._topics.items():
            if topic.backlog:
                logger.warning(
                    "the event loop ended before invalidations of %r reached %s, so other "
                    "processes may serve the old values until this one uses that name again",
                    name,
                    self.link.label,
                )
                left = topic.backlog.undelivered(), self.link.store
                _left_over.setdefault((self._address[1], name), []).append(left)

    def _give_up_address(self) -> None:
        if _hubs.get(self._address) is self:
            del _hubs[self._address]
            if self._topics:
                _stopped[self._address] = self
