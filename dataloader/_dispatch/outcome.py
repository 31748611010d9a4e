"""What becomes of the items that a call leaves: missing, failed, or sent again."""

from collections.abc import Collection
from typing import Final

from dataloader._base.keys import Key, item_of
from dataloader._base.retry import Retry, backoff, delay_after, matches
from dataloader._core.markers import NOT_FOUND
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Job
from dataloader.errors import (
    USER_ERRORS,
    DataLoaderError,
    MultiplexUnsupported,
    RetryAfter,
    deliverable,
    logger,
)

MAX_STALLS: Final = 10
SHORTEST_COUNTED_PAUSE: Final = 0.1
_USUAL_BACKOFF: Final = Retry()


def conclude_return(dispatcher: Dispatcher, job: Job, sent: int, again: Collection[Key]) -> None:
    """The callback was given `sent` items, and has returned."""
    if job.is_probe:
        dispatcher.multiplexing.note_batches_work()
    if dispatcher.admission.circuit is not None:
        dispatcher.admission.circuit.record(job, None)
    if job.waiters:
        missing = [key for key in job.waiters if key not in again]
        settle_missing(dispatcher, job, missing, dispatcher.settings.missing_ttl)
    if job.waiters:
        _send_unprocessed(dispatcher, job, has_stalled=len(again) == sent)
    else:
        dispatcher.retire(job)


def settle_missing(dispatcher: Dispatcher, job: Job, keys: list[Key], ttl: float | None) -> None:
    on_missing = dispatcher.settings.on_missing
    for key in keys:
        # `on_missing` is the user's code, and may take items out of the batch.
        if key not in job.waiters:
            continue
        try:
            value = NOT_FOUND if on_missing is None else on_missing(item_of(key))
        except USER_ERRORS as error:
            dispatcher.fail(job, [key], deliverable(error))
        else:
            if key in job.waiters:
                dispatcher.table.miss(job, key, value, ttl)


def conclude_error(dispatcher: Dispatcher, job: Job, sent: int, error: BaseException) -> None:
    if not isinstance(error, Exception):
        dispatcher.refuse(job, deliverable(error))
        return
    settings, circuit = dispatcher.settings, dispatcher.admission.circuit
    if len(job.waiters) < sent:
        job.count_stall(False)
    if isinstance(error, RetryAfter):
        _pause(dispatcher, job, error)
        return
    falls_back = isinstance(error, MultiplexUnsupported) and not (
        job.is_single or dispatcher.multiplexing.forced
    )
    splits = not falls_back and matches("split_on", settings.split_on or (), error)
    if circuit is not None and (falls_back or splits):
        circuit.record_refused_batch(job)
    elif circuit is not None:
        circuit.record(job, error)
    if falls_back:
        _fall_back(dispatcher, job, error)
    elif not job.waiters:
        log_unreceived(dispatcher, error)
        dispatcher.retire(job)
    elif splits and sent > 1:
        _split(dispatcher, job)
    elif splits or not _retry(dispatcher, job, error):
        dispatcher.refuse(job, deliverable(error))


def log_unreceived(dispatcher: Dispatcher, error: Exception) -> None:
    label = dispatcher.settings.label
    logger.error("the callback of %s raised, with no item left to fail", label, exc_info=error)


def _keep_wanted(dispatcher: Dispatcher, job: Job, reason: str, error: Exception | None) -> bool:
    """Ready the job to go again, without the items that nobody wants. False if that ends it."""
    for listener in dispatcher.table.listeners:
        listener.resending(job)
    if error is not None:
        dispatcher.fail(job, job.unwanted(), error)
    for key in job.unwanted():
        dispatcher.table.drop(job, key)
    if not job.waiters:
        dispatcher.retire(job)
        return False
    job.go_again(reason)
    return True


def _fall_back(dispatcher: Dispatcher, job: Job, refusal: Exception) -> None:
    now, label = dispatcher.runtime.shared_now(), dispatcher.settings.label
    dispatcher.multiplexing.fall_back(now, label, refusal)
    if _keep_wanted(dispatcher, job, "fallback", None):
        dispatcher.send_singly(job)


def _retry(dispatcher: Dispatcher, job: Job, error: Exception) -> bool:
    retry = dispatcher.settings.retry
    delay = None if retry is None else delay_after(retry, job.attempt, error)
    if delay is not None and _keep_wanted(dispatcher, job, "retry", error):
        dispatcher.rest(job, delay)
    return delay is not None


def _split(dispatcher: Dispatcher, job: Job) -> None:
    if not _keep_wanted(dispatcher, job, "split", None):
        return
    dispatcher.counters.splits += 1
    keys = list(job.waiters)
    middle = (len(keys) + 1) // 2
    for half in dispatcher.divide(job, [keys[:middle], keys[middle:]], "split"):
        dispatcher.resubmit(half)


def _pause(dispatcher: Dispatcher, job: Job, request: RetryAfter) -> None:
    dispatcher.admission.pause(request.seconds, dispatcher)
    job.count_pause(max(request.seconds, SHORTEST_COUNTED_PAUSE))
    if round(job.paused_for, 6) > dispatcher.settings.max_retry_after:
        if request.seconds > dispatcher.settings.max_retry_after:
            logger.warning("%s sends nothing for now: %s", dispatcher.settings.label, request)
        dispatcher.refuse(job, request)
    elif _keep_wanted(dispatcher, job, "pause", None):
        dispatcher.resubmit(job)


def _send_unprocessed(dispatcher: Dispatcher, job: Job, has_stalled: bool) -> None:
    job.count_stall(has_stalled)
    if job.stalls >= MAX_STALLS:
        problem = f"left this item unprocessed in {MAX_STALLS} calls in a row that settled nothing"
        dispatcher.refuse(
            job, DataLoaderError(f"the source of {dispatcher.settings.label} {problem}")
        )
    elif not _keep_wanted(dispatcher, job, "again", None):
        return
    elif has_stalled:
        dispatcher.rest(job, backoff(dispatcher.settings.retry or _USUAL_BACKOFF, job.stalls))
    else:
        dispatcher.resubmit(job)
