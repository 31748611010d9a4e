"""Items come in: each joins its current fetch, or enters a job. What raises has queued nothing."""

from collections.abc import Hashable

from dataloader._base.checks import measure
from dataloader._base.keys import Key, item_of
from dataloader._core.waiters import Waiter
from dataloader._dispatch import nesting, tasks
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import FILLING, STARTING, Job
from dataloader._dispatch.tracing import find_origin, recorders
from dataloader.errors import LoaderClosed, Overloaded, show


def fetch_one(dispatcher: Dispatcher, key: Key, waiter: Waiter) -> None:
    """`fetch` for a single `load`, with no list, and counted."""
    table = dispatcher.table
    job = table.batch_of(key)
    if job is not None:
        job.join(key, waiter)
        dispatcher.counters.coalesced += 1
        if job.is_background:
            _promote(dispatcher, [key])
        return
    if dispatcher.groups_or_weighs or table.pending() >= dispatcher.max_pending:
        fetch(dispatcher, [key], waiter)
    else:
        job = dispatcher.window.open_job(None, False)
        if job is None:
            job = _open(dispatcher, None, False)
        table.enqueue(job, key, waiter)
        if dispatcher.window.room(job) <= 0:
            _send_full(dispatcher, job)
    dispatcher.counters.misses += 1


def fetch(
    dispatcher: Dispatcher,
    keys: list[Key],
    waiter: Waiter,
    bounded: bool = True,
    background: bool = False,
) -> int:
    """Join or start a fetch for each of these distinct keys. Returns how many were new."""
    table, settings = dispatcher.table, dispatcher.settings
    if dispatcher.is_closed:
        raise LoaderClosed(f"{settings.label} is closed")
    joining = table.being_fetched(keys)
    new = [key for key in keys if table.batch_of(key) is None] if joining else keys
    if bounded and new and table.pending() + len(new) > dispatcher.max_pending:
        raise Overloaded(
            f"{settings.label} has {table.pending()} items pending, and {len(new)} more "
            f"would pass max_pending={settings.max_pending}"
        )
    groups, weights = _sort(dispatcher, new) if dispatcher.groups_or_weighs else (None, None)
    for key in joining:
        table.batch_of(key).join(key, waiter)
    if joining and not background:
        _promote(dispatcher, joining)
    if groups is None:
        _queue(dispatcher, None, background, new, waiter)
        return len(new)
    for group, members in groups.items():
        if weights is None:
            _queue(dispatcher, group, background, members, waiter)
            continue
        for key in members:
            job = _job_with_room(dispatcher, group, background, weights[key])
            job.add_weight(key, weights[key])
            table.enqueue(job, key, waiter)
            _send_if_full(dispatcher, job)
    return len(new)


def _sort(
    dispatcher: Dispatcher, keys: list[Key]
) -> tuple[dict[Hashable, list[Key]], dict[Key, float] | None]:
    """The keys by group, and their weights. All of the user's code runs here, before any change."""
    group_by, weigh = dispatcher.settings.group_by, dispatcher.settings.weight
    groups: dict[Hashable, list[Key]] = {None: keys} if group_by is None else {}
    for key in () if group_by is None else keys:
        group = group_by(item_of(key))
        try:
            groups.setdefault(group, []).append(key)
        except TypeError:
            raise TypeError(f"group_by must return a hashable value, not {show(group)}") from None
    if weigh is None:
        return groups, None
    return groups, {key: measure("weight", weigh(item_of(key))) for key in keys}


def _queue(
    dispatcher: Dispatcher, group: Hashable, background: bool, keys: list[Key], waiter: Waiter
) -> None:
    start = 0
    while start < len(keys):
        job = dispatcher.window.open_job(group, background)
        if job is None:
            job = _open(dispatcher, group, background)
        end = start + dispatcher.window.room(job)
        dispatcher.table.enqueue_all(job, keys[start:end], waiter)
        if end <= len(keys):
            _send_full(dispatcher, job)
        start = end


def _job_with_room(dispatcher: Dispatcher, group: Hashable, background: bool, weight: float) -> Job:
    window = dispatcher.window
    if not window.fits(None, weight):  # it goes alone, and the open job stays open
        return _new_job(dispatcher, group, background)
    job: Job | None = window.open_job(group, background)
    while job is not None and not window.fits(job, weight):
        _send_full(dispatcher, job)
        job = window.open_job(group, background)
    return _open(dispatcher, group, background) if job is None else job


def _promote(dispatcher: Dispatcher, keys: list[Key]) -> None:
    """A foreground caller has joined these items, which must no longer wait as background work."""
    for key in keys:
        job = dispatcher.table.batch_of(key)
        if job is None or not job.is_background:
            continue
        if job.begun or job.is_single or job.phase is STARTING:
            dispatcher.promote(job)
            continue
        weight = 0 if job.weights is None else job.weights[key]
        target = _job_with_room(dispatcher, job.group, False, weight)
        dispatcher.move(key, job, target)
        if job.links is not None:
            nesting.hand_over(job, {key: target})
            dispatcher.hurry(target)
        if not job.waiters:
            dispatcher.retire(job)
        _send_if_full(dispatcher, target)


def _new_job(dispatcher: Dispatcher, group: Hashable, background: bool) -> Job:
    job = Job(dispatcher, group, background, False)
    if recorders:
        job.note_origin(find_origin(dispatcher.counters))
    return job


def _open(dispatcher: Dispatcher, group: Hashable, background: bool) -> Job:
    job = _new_job(dispatcher, group, background)
    runtime, seconds = dispatcher.runtime, dispatcher.settings.batch_window
    dispatcher.window.open(job)
    if not runtime.has_loop:  # nothing runs until somebody waits, and then nobody else can add
        runtime.call_soon(_release, dispatcher, job, "idle")
    elif seconds and dispatcher.multiplexing.on and not dispatcher.admission.refuses_all():
        job.set_timer(runtime.call_later(seconds, _release, dispatcher, job, "window"))
        if dispatcher.admission.circuit is not None and dispatcher.stage is None:
            dispatcher.admission.circuit.note_waiting(job)
    else:
        dispatcher.window.hold(job)
        tasks.start_ticking(dispatcher)
    return job


def _release(dispatcher: Dispatcher, job: Job, reason: str) -> None:
    """For timers: Cython cannot pass a C method as a value."""
    dispatcher.release(job, reason)


def _send_if_full(dispatcher: Dispatcher, job: Job) -> None:
    if dispatcher.window.room(job) <= 0:
        _send_full(dispatcher, job)


def _send_full(dispatcher: Dispatcher, job: Job) -> None:
    dispatcher.window.seal(job)
    job.note_reason("full")
    if job.is_background and job.phase is FILLING:  # it must not pass the items of this moment
        for ahead in dispatcher.window.held_foreground():
            dispatcher.release(ahead, "idle")
    dispatcher.release(job, "full")
