"""`stream`: outcomes in the order that they arrive."""

from collections import deque
from collections.abc import AsyncGenerator, Callable
from typing import Any

from dataloader._base.keys import Key, item_of
from dataloader._core.markers import NOT_FOUND
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.nesting import current_call
from dataloader._requests.load import fetch_counted
from dataloader._requests.request import Request
from dataloader._runtime.protocol import Promise
from dataloader.errors import NotFound


async def stream(
    bind: Callable[[], Dispatcher], keys: list[Key], return_exceptions: bool, background: bool
) -> AsyncGenerator[tuple[Any, Any], None]:
    inbox = Inbox(bind(), return_exceptions, background)
    # Each as it was first asked here: another caller's equal item may be the one fetched.
    inbox.ask(keys, {key: [item_of(key)] for key in reversed(keys)})
    try:
        while inbox.arrived or inbox.feeds:
            if inbox.arrived:
                yield inbox.take()
            else:
                await inbox.wait()
    finally:
        inbox.abandon(None)


class Inbox:
    """What has arrived for one stream, and the requests that will bring the rest."""

    def __init__(self, dispatcher: Dispatcher, return_exceptions: bool, background: bool) -> None:
        self.dispatcher = dispatcher
        self._return_exceptions, self._background = return_exceptions, background
        self._caller = current_call.get()
        # The item, its value or error, and whether that is an error.
        self.arrived: deque[tuple[Any, Any, bool]] = deque()
        self.feeds: dict[Feed, None] = {}
        self._unlinked: list[Feed] = []
        self._sleeper: Promise | None = None

    def ask(self, keys: list[Key], items: dict[Key, list[Any]]) -> None:
        """Load these keys, and report each as all of its `items`."""
        dispatcher = self.dispatcher
        grace = dispatcher.grace
        found, absent, stale = dispatcher.table.split(keys, grace)
        feed = Feed(self, list(dict.fromkeys(absent)), self._caller, items)
        fetch_counted(feed, len(keys) - len(absent), len(absent), stale, self._background)
        for key, value in found.items():
            missing = value is NOT_FOUND
            self.deliver(items[key], NotFound(item_of(key)) if missing else value, missing)
        if feed.remaining:
            self.feeds[feed] = None
            if self._caller is not None:
                self._unlinked.append(feed)
                self.wake()  # to wait anew, for this too

    def deliver(self, items: list[Any], outcome: Any, failed: bool) -> None:
        for item in items:
            self.arrived.append((item, outcome, failed))
        self.wake()

    def take(self) -> tuple[Any, Any]:
        item, outcome, failed = self.arrived.popleft()
        if failed and not self._return_exceptions:
            raise outcome
        return item, outcome

    async def wait(self) -> None:
        """Until something arrives, or `wake`. A callback lends its slot for just that long."""
        self._sleeper = sleeper = self.dispatcher.runtime.promise(self, None)
        while self._unlinked:
            self._unlinked.pop().link()
        if self._caller is not None and self._caller.can_lend() and not sleeper.done():
            self._caller.start_waiting(self)
        await sleeper

    def wake(self) -> None:
        if self._sleeper is not None:
            self._sleeper.resolve(None, None)
            self._sleeper = None
            if self._caller is not None:
                self._caller.stop_waiting(self)

    def abandon(self, promise: object) -> None:
        self.wake()
        while self.feeds:
            self.feeds.popitem()[0].abandon(promise)

    def feed_ended(self, feed: "Feed") -> None:
        self.feeds.pop(feed, None)


class Feed(Request):
    def __init__(
        self, inbox: Inbox, keys: list[Key], caller: Any, items: dict[Key, list[Any]]
    ) -> None:
        super().__init__(inbox.dispatcher, keys, caller)
        self._inbox, self._items = inbox, items

    def resolve(self, key: Key, value: Any) -> None:
        self._add(key, value, False)

    def reject(self, key: Key, error: Exception) -> None:
        self._add(key, error, True)

    def _add(self, key: Key, outcome: Any, failed: bool) -> None:
        self.remaining -= 1
        if not self.remaining:
            self.release_caller()
            self._inbox.feed_ended(self)
        self._inbox.deliver(self._items[key], outcome, failed)
