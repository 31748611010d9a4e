"""The ways to change what a loader holds, other than fetching."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dataloader.cache import ABSENT, Cache
from dataloader.keys import Key
from dataloader.stats import State

if TYPE_CHECKING:
    from dataloader.dispatcher import Dispatcher


def prime(
    cache: Cache,
    dispatcher: Dispatcher | None,
    key: Key,
    value: Any,
    ttl: float | None,
    force: bool,
) -> None:
    if not force and cache.held_value(key) is not ABSENT:
        return
    if dispatcher is None:
        cache.put(key, value, ttl)
        return
    flights = dispatcher.flights
    batch = flights.current.get(key)
    if batch is not None and not batch.begun:
        flights.resolve(batch, key, value, ttl)
        if not batch.waiters:
            dispatcher.retire(batch)
        return
    cache.put(key, value, ttl)
    if force:
        flights.void(key)
    if flights.watchers is not None:
        flights.watchers.landed(key, State.LOADED, value, ttl)
        flights.watchers.overridden(key)


async def invalidate(dispatcher: Dispatcher, keys: list[Key] | None) -> None:
    forget(dispatcher.cache, dispatcher, keys)
    if dispatcher.tier is not None:
        await dispatcher.tier.invalidate(keys)


def retract(dispatcher: Dispatcher, key: Key, error: Exception) -> None:
    """The item was emitted twice, so its first value is suspect too."""
    dispatcher.cache.forget(key)
    if dispatcher.flights.watchers is not None:
        dispatcher.flights.watchers.retracted(key, error)
    if dispatcher.tier is not None:
        dispatcher.tier.retract(key)


def forget(cache: Cache, dispatcher: Dispatcher | None, keys: list[Key] | None) -> None:
    """Forget these keys, or with `None` all, and void their fetches."""
    if keys is None:
        _forget_all(cache, dispatcher)
        return
    for key in keys:
        cache.forget(key)
    if dispatcher is not None:
        flights = dispatcher.flights
        for key in keys:
            flights.void(key)
        if flights.watchers is not None:
            flights.watchers.forgotten(keys)


def _forget_all(cache: Cache, dispatcher: Dispatcher | None) -> None:
    cache.forget_all()
    if dispatcher is not None:
        flights = dispatcher.flights
        flights.void_all()
        if flights.watchers is not None:
            flights.watchers.forgotten(flights.watchers.by_key)
