"""One loader's access to its store: what goes in, what comes out, and what is taken back."""

from collections.abc import Awaitable, Iterable, Sequence
from typing import Any, Final, TypeVar

from dataloader import codec
from dataloader._base.keys import Key, item_of
from dataloader._core.markers import ABSENT
from dataloader._core.table import TRUST_SECONDS
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._tier.backlog import Change
from dataloader._tier.hub import hub_for
from dataloader._tier.identities import Identities
from dataloader.errors import StoreError, logger, show
from dataloader.stores.formats import pack_version

Result = TypeVar("Result")

CODEC_ADVICE: Final = (
    ": emit plain data, such as dict(row), or give it a codec=, such as typed(T) from "
    "dataloader_adapters.codecs for a Pydantic model or a dataclass"
)


class Access:
    def __init__(self, dispatcher: Dispatcher, trust_left: float) -> None:
        """`trust_left` is the seconds for which what has been primed so far may be served."""
        settings = dispatcher.settings
        self.dispatcher = dispatcher
        self.name: str = settings.name
        self.version = pack_version(settings.version)
        self.timeout = settings.store_timeout
        self.codec: codec.Codec = codec if settings.codec is None else settings.codec
        # Why items have no bytes. The log waits for their answers, as one that fails needs no key.
        self.refusals: dict[Key, str] = {}
        self.identities = Identities(dispatcher.table, settings.key is not None, self._note_refusal)
        self.hub = hub_for(dispatcher.runtime, settings.store)
        self.link = self.hub.link
        if dispatcher.table.cache.values:
            self._limit_trust(trust_left)
        self.topic = self.hub.attach(self, self.name, self.timeout)
        self.backlog = self.topic.backlog
        if dispatcher.table.cache.values:  # primed
            self.identities.admit(dispatcher.table.cache.values)
            self.warn_if_refused(dispatcher.table.cache.values)

    async def attempt(self, operation: Awaitable[Result]) -> Result:
        try:
            return await self.link.attempt(self.timeout, operation)
        except StoreError:
            self.count_errors(1)
            raise

    def count_errors(self, count: int) -> None:
        self.dispatcher.counters.store_errors += count

    # Changes go out. This loader's own memory has been seen to.

    def begin(self, change: Change) -> None:
        self.backlog.add(change, self.timeout)
        self.topic.tell(None if change.empties_memories else change.keys, but=self)

    async def deliver(self, change: Change) -> None:
        try:
            await self.backlog.deliver(change)
        except StoreError as error:
            self.count_errors(1)
            raise StoreError(
                f"{error}. This process has forgotten the old values and will try again; until "
                "then other processes may serve them"
            ) from None

    def deliver_later(self, change: Change) -> None:
        """The store may hold values that this loader knows to be old or wrong."""
        if change:
            self.begin(change)
            self.backlog.deliver_later()

    # Changes come in.

    def forget_all(self) -> None:
        self.dispatcher.table.forget(None)

    def lapse(self) -> None:
        self.dispatcher.table.lapse()

    def forget(self, stored: Sequence[bytes], identities: list[Any]) -> None:
        self.dispatcher.table.forget(self.identities.named_by(stored, identities))

    def trust_for(self, seconds: float) -> None:
        self.dispatcher.table.trust_for(seconds)

    def note_primed(self, key: Key) -> None:
        self.identities.admit([key])
        if not self.topic.is_heard:
            self._limit_trust(TRUST_SECONDS)

    def _limit_trust(self, seconds: float) -> None:
        table = self.dispatcher.table
        if table.limit_trust(seconds):  # a read would see to it too, but a view makes none
            self.dispatcher.runtime.call_later(seconds, table.check_trust)

    def distrust(self, key: Key, value: Any) -> None:
        """The store refused this answer, so an invalidation's notice may be on its way."""
        cache = self.dispatcher.table.cache
        if key in cache.missing if value is ABSENT else cache.values.get(key, ABSENT) is value:
            cache.forget(key)

    # What cannot be stored

    def encode(self, value: Any) -> bytes | None:
        try:
            payload = self.codec.encode(value)
            if not isinstance(payload, bytes):
                raise TypeError(f"the codec returned {type(payload).__name__}, not bytes")
        except Exception as error:
            self.count_errors(1)
            problem = f"does not store a value of type {type(value).__qualname__} ({error})"
            self.log_once(type(value), problem + (CODEC_ADVICE if self.codec is codec else ""))
            return None
        return payload

    def note_no_room(self, count: int) -> None:
        self.count_errors(count)
        self.log_once("room", f"stores no new values while {self.link.label} is full")

    def log_once(self, subject: object, problem: str) -> None:
        # Once for the name, not for each request's loader.
        if subject not in self.topic.logged:
            self.topic.logged.add(subject)
            logger.warning("%s %s", self.dispatcher.settings.label, problem)

    def warn_if_refused(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if (reason := self.refusals.pop(key, None)) is not None:
                self.log_once(
                    "key",
                    f"does not store items like {show(item_of(key))} ({reason}), and invalidating "
                    "one empties the other loaders: give it key=, a function from an item to a "
                    "str, a number or a tuple of those",
                )

    def _note_refusal(self, key: Key, error: Exception) -> None:
        if "key" not in self.topic.logged:
            self.refusals[key] = str(error)
