"""One loader's access to its store: what goes in, what comes out, and what is taken back."""

from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

from dataloader import codec
from dataloader._base.keys import Key, Keyed, item_of
from dataloader._core.cache import ABSENT
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._tier.hub import hub_for
from dataloader.errors import StoreError, logger, show
from dataloader.stores.formats import pack_version

Result = TypeVar("Result")


class Access:
    def __init__(self, dispatcher: Dispatcher) -> None:
        settings = dispatcher.settings
        self.dispatcher = dispatcher
        self.name: str = settings.name
        self.version = pack_version(settings.version)
        self.codec: codec.Codec = codec if settings.codec is None else settings.codec
        self.hub = hub_for(dispatcher.runtime, settings.store)
        self.link = self.hub.link
        self.backlog = self.hub.attach(self)
        if self.backlog:
            self.backlog.deliver_later(settings.store_timeout)

    async def attempt(self, operation: Awaitable[Result]) -> Result:
        try:
            return await self.link.attempt(self.dispatcher.settings.store_timeout, operation)
        except StoreError:
            self.dispatcher.counters.store_errors += 1
            raise

    # Invalidating

    async def invalidate(self, keys: list[Key] | None) -> None:
        """Tell the store and every other loader. This one has just forgotten the keys."""
        stored = None if keys is None else list(self.stored_keys(keys))
        if stored == []:
            return
        self.backlog.add(stored)
        self.hub.tell(self.name, stored, but=self)
        try:
            await self.backlog.deliver(stored, self.dispatcher.settings.store_timeout)
        except StoreError as error:
            self.dispatcher.counters.store_errors += 1
            raise StoreError(
                f"{error}. This process has forgotten the items and will try again; until then "
                "other processes may serve the old values"
            ) from None

    def invalidate_later(self, stored: list[bytes]) -> None:
        """The store may hold values that this loader knows to be old or wrong."""
        if stored and not self.hub.ended:
            self.backlog.add(stored)
            self.hub.tell(self.name, stored, but=self)
            self.backlog.deliver_later(self.dispatcher.settings.store_timeout)

    def forget(self, identities: list[Any] | None) -> None:
        """Another loader has invalidated or refreshed these, or all."""
        dispatcher, keys = self.dispatcher, identities
        if keys is not None and dispatcher.settings.key is not None:
            keys = [Keyed((identity,)) for identity in keys]
        dispatcher.table.forget(keys)

    def distrust(self, key: Key, value: Any) -> None:
        """The store refused this answer, so an invalidation's notice may be on its way."""
        cache = self.dispatcher.table.cache
        if key in cache.missing if value is ABSENT else cache.values.get(key, ABSENT) is value:
            cache.forget(key)

    # Encoding

    def stored_keys(self, keys: Iterable[Key]) -> dict[bytes, Key]:
        """Those that can be encoded, by their bytes."""
        stored, keyed = {}, self.dispatcher.settings.key is not None
        for key in keys:
            try:
                stored[codec.encode_key(key[0] if keyed else key)] = key
            except (TypeError, ValueError) as error:
                self.log_once(
                    "key",
                    f"does not store items like {show(item_of(key))} ({error}): give it key=, a "
                    "function from an item to a str, a number or a tuple of those",
                )
        return stored

    def encode(self, value: Any) -> bytes | None:
        try:
            payload = self.codec.encode(value)
            if not isinstance(payload, bytes):
                raise TypeError(f"the codec returned {type(payload).__name__}, not bytes")
        except Exception as error:
            self.log_once(
                type(value),
                f"does not store a value of type {type(value).__qualname__} ({error}): give it a "
                "codec= that encodes it",
            )
            return None
        return payload

    def log_once(self, topic: object, problem: str) -> None:
        # Once for the name, not for each request's loader.
        if (self.name, topic) not in self.hub.logged:
            self.hub.logged.add((self.name, topic))
            logger.warning("%s %s", self.dispatcher.settings.label, problem)
