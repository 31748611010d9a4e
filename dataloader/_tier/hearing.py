"""Keeps a hub subscribed, and tells each of its topics what has been heard, and up to when."""

import contextlib
from collections.abc import Mapping
from typing import Final

import anyio

from dataloader._core.table import TRUST_SECONDS
from dataloader._runtime.protocol import Cancellable
from dataloader._runtime.runtime import Signal
from dataloader._tier.health import LATE_SECONDS, RETRY_SECONDS, Link
from dataloader._tier.subscription import SILENT_SECONDS, subscribe
from dataloader._tier.topic import Topic
from dataloader.errors import logger
from dataloader.stores.formats import unpack_notice
from dataloader.stores.operations import describe_failure
from dataloader.stores.protocol import Subscription

CLOSING_SECONDS: Final = 2.0


class Hearing:
    def __init__(self, link: Link, sender: bytes, topics: Mapping[str, Topic]) -> None:
        self._link, self._sender, self._topics = link, sender, topics
        self._runtime = link.runtime
        self._subscription: Subscription | None = None
        self._has_warned = self._is_wanted = False
        self._wanted = Signal(link.runtime)
        self._lapse: Cancellable = self._runtime.call_later(TRUST_SECONDS, self._check_trust)

    def catch_up_now(self) -> None:
        self._is_wanted = True
        self._wanted.send()

    async def run(self) -> None:
        """Until it is cancelled, after which `stop` and `unsubscribe` are due."""
        while True:
            began = self._runtime.now()
            try:
                await self._listen()
            except Exception as error:
                self._warn(error)
            while True:
                for topic in list(self._topics.values()):
                    topic.lost()
                await self.unsubscribe()
                if (left := began + RETRY_SECONDS - self._runtime.now()) <= 0:
                    break
                await self._rest(left)  # a new topic ends this, so that its reads do not wait

    def stop(self) -> None:
        self._lapse.cancel()
        for topic in self._topics.values():
            topic.lost()

    async def _listen(self) -> None:
        runtime = self._runtime
        subscription, patience = subscribe(runtime, self._link.store, self._hear, self.catch_up_now)
        self._subscription = subscription
        while True:
            began, topics, self._is_wanted = runtime.now(), dict(self._topics), False
            try:
                await runtime.within(patience, subscription.catch_up(topics.keys()))
            except TimeoutError:
                if runtime.now() > began + patience + LATE_SECONDS:
                    return  # the loop stood still, which is nothing to warn of
                raise
            self._has_warned = False
            for topic in topics.values():
                topic.heard_up_to(began)
            await self._rest(began + subscription.interval - runtime.now())

    async def _rest(self, seconds: float) -> None:
        if not self._is_wanted:
            timer = self._runtime.call_later(max(0, seconds), self._wanted.send)
            try:
                await self._wanted.wait()
            finally:
                timer.cancel()
        self._is_wanted = False

    async def unsubscribe(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription is not None:
            with anyio.move_on_after(CLOSING_SECONDS, shield=True), contextlib.suppress(Exception):
                await subscription.aclose()

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "cannot hear invalidations from %s, so values stay in memory for 2 s at most: %s",
                self._link.label,
                describe_failure(error, self._link.url, SILENT_SECONDS),
            )

    def _check_trust(self) -> None:
        now = self._runtime.now()
        deadlines = [topic.lapse_if_due() for topic in list(self._topics.values())]
        due = min(deadlines, default=now + TRUST_SECONDS)
        self._lapse = self._runtime.call_later(due - now, self._check_trust)

    def _hear(self, data: bytes) -> None:
        try:
            notice = unpack_notice(data)
        except ValueError:  # the sign of a gap, or from a later release: it may mean anything
            for each in list(self._topics.values()):
                each.lapse()
            return
        topic = self._topics.get(notice.name)
        if topic is not None and notice.sender != self._sender:
            topic.tell(notice.keys)
