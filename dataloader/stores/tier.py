"""One loader's use of its store: what goes in, what comes out, and what is taken back."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from dataloader import changes, codec
from dataloader.cache import ABSENT
from dataloader.errors import StoreError, logger, show
from dataloader.keys import Key, Keyed, item_of
from dataloader.stores.formats import pack_version
from dataloader.stores.hub import hub_for
from dataloader.stores.lookup import Lookup
from dataloader.stores.write_back import WriteBack

if TYPE_CHECKING:
    from dataloader.batch import Batch
    from dataloader.dispatcher import Dispatcher

Result = TypeVar("Result")


class Tier:
    def __init__(self, dispatcher: Dispatcher) -> None:
        options = dispatcher.options
        assert options.store is not None
        assert options.name is not None
        self.dispatcher = dispatcher
        self.name = options.name
        self.version = pack_version(options.version)
        self.codec: codec.Codec = codec if options.codec is None else options.codec
        self.hub = hub_for(dispatcher.runtime, options.store)
        self.link = self.hub.link
        self.backlog = self.hub.attach(self)
        self.write_back = WriteBack(self)
        if self.backlog:
            self.backlog.deliver_later(options.store_timeout)

    async def look_up(self, batch: Batch) -> None:
        """Leave in the batch only what the callback must fetch."""
        await Lookup(self, batch).run()

    async def attempt(self, operation: Awaitable[Result]) -> Result:
        try:
            return await self.link.attempt(self.dispatcher.options.store_timeout, operation)
        except StoreError:
            self.dispatcher.counters.store_errors += 1
            raise

    async def flush(self) -> None:
        await self.write_back.flush()
        await self.backlog.wait_while_healthy()

    # Invalidating

    async def invalidate(self, keys: list[Key] | None) -> None:
        """Tell the store and every other loader. This one has just forgotten the keys."""
        stored = None if keys is None else list(self.stored_keys(keys))
        if stored == []:
            return
        self.backlog.add(stored)
        self.hub.tell(self.name, stored, but=self)
        try:
            await self.backlog.deliver(stored, self.dispatcher.options.store_timeout)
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
            self.backlog.deliver_later(self.dispatcher.options.store_timeout)

    def retract(self, key: Key) -> None:
        self.invalidate_later(list(self.stored_keys([key])))

    def forget(self, identities: list[Any] | None) -> None:
        """Another loader has invalidated or refreshed these, or all."""
        dispatcher, keys = self.dispatcher, identities
        if keys is not None and dispatcher.options.key is not None:
            keys = [Keyed((identity,)) for identity in keys]
        changes.forget(dispatcher.cache, dispatcher, keys)

    def distrust(self, key: Key, value: Any) -> None:
        """The store refused this answer, so an invalidation's notice may be on its way."""
        cache = self.dispatcher.cache
        if key in cache.missing if value is ABSENT else cache.values.get(key, ABSENT) is value:
            cache.forget(key)

    # Encoding

    def stored_keys(self, keys: Iterable[Key]) -> dict[bytes, Key]:
        """Those that can be encoded, by their bytes."""
        stored, keyed = {}, self.dispatcher.options.key is not None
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
            logger.warning("%s %s", self.dispatcher.options.label, problem)
