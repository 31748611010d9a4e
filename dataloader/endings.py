"""What becomes of the items that a call leaves: missing, failed, or sent again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataloader.cache import ABSENT, NOT_FOUND
from dataloader.errors import USER_ERRORS, MultiplexUnsupported, deliverable, logger
from dataloader.keys import Key, item_of
from dataloader.multiplex import send_singly
from dataloader.retry import delay_after
from dataloader.waiter import BACKGROUND, NOBODY

if TYPE_CHECKING:
    from dataloader.batch import Batch


def conclude(batch: Batch, error: BaseException | None) -> None:
    dispatcher = batch.dispatcher
    if error is None:
        if batch.probe:
            dispatcher.multiplexing.on = True
        if batch.waiters:
            settle_missing(batch, list(batch.waiters), dispatcher.options.missing_ttl)
    elif isinstance(error, MultiplexUnsupported) and _fall_back(batch, error):
        return
    elif not batch.waiters:
        if isinstance(error, Exception):
            log_unreceived(batch, error)
    elif isinstance(error, Exception) and _retry(batch, error):
        return
    else:
        fail(batch, list(batch.waiters), deliverable(error))
    dispatcher.retire(batch)


def settle_missing(batch: Batch, keys: list[Key], ttl: float | None) -> None:
    on_missing = batch.dispatcher.options.on_missing
    for key in keys:
        # `on_missing` is the user's code, and may take items out of the batch.
        if key not in batch.waiters:
            continue
        try:
            value = NOT_FOUND if on_missing is None else on_missing(item_of(key))
        except USER_ERRORS as error:
            if key in batch.waiters:
                fail(batch, [key], deliverable(error))
        else:
            if key in batch.waiters:
                batch.dispatcher.flights.miss(batch, key, value, ttl)


def fail(batch: Batch, keys: list[Key], error: Exception) -> None:
    dispatcher = batch.dispatcher
    flights, grace = dispatcher.flights, dispatcher.options.stale_if_error
    dispatcher.counters.errors += len(keys)
    hidden = False
    for key in keys:
        # A voided fetch has no claim on the cache, whose value may be newer than its callers.
        excusable = grace and flights.current.get(key) is batch
        stand_in = dispatcher.cache.held_value(key, grace) if excusable else ABSENT
        hidden = hidden or stand_in is not ABSENT or batch.waiters[key] is BACKGROUND
        flights.fail(batch, key, error, stand_in)
    if hidden:
        label = dispatcher.options.label
        logger.warning("%s could not fetch newer values, and keeps the old", label, exc_info=error)


def log_unreceived(batch: Batch, error: Exception) -> None:
    label = batch.dispatcher.options.label
    logger.error("the callback of %s raised, with no item left to fail", label, exc_info=error)


def _fall_back(batch: Batch, refusal: Exception) -> bool:
    """The source refused a batch. True if its items are sent again singly."""
    dispatcher = batch.dispatcher
    if batch.single or dispatcher.multiplexing.forced:
        return False
    dispatcher.multiplexing.fall_back(dispatcher.runtime.now(), dispatcher.options.label, refusal)
    batch.is_retry = False
    _withdraw_paused_views(batch)
    send_singly(batch)
    return True


def _withdraw_paused_views(batch: Batch) -> None:
    watchers = batch.dispatcher.flights.watchers
    for selection in () if watchers is None else watchers.selections:
        if selection.paused:
            batch.dispatcher.leave(list(batch.waiters), selection)


def _retry(batch: Batch, error: Exception) -> bool:
    """True if the batch goes again. It still counts as begun, so a `clear` meanwhile voids it."""
    dispatcher = batch.dispatcher
    retry = dispatcher.options.retry
    delay = None if retry is None else delay_after(retry, batch.attempt, error)
    if delay is None:
        return False
    _withdraw_paused_views(batch)
    fail(batch, [key for key, waiter in batch.waiters.items() if waiter is NOBODY], error)
    if not batch.waiters:
        return False
    batch.attempt += 1
    batch.is_retry, batch.probe = True, False
    batch.timer = dispatcher.runtime.call_later(delay, dispatcher.submit, batch)
    return True
