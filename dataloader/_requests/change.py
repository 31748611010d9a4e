"""The ways to change what a loader holds, other than fetching."""

from typing import Any

from dataloader._base.keys import Key
from dataloader._core.markers import ABSENT
from dataloader._core.table import Table
from dataloader._dispatch.dispatcher import Dispatcher


def prime(table: Table, key: Key, value: Any, ttl: float | None, force: bool) -> None:
    table.check_trust()
    if not force and table.cache.held_value(key) is not ABSENT:
        return
    job = table.batch_of(key)
    if job is None or job.begun:
        table.prime(key, value, ttl, force)
        return
    table.settle(job, key, value, ttl)
    if not job.waiters:
        job.owner.retire(job)


async def invalidate(dispatcher: Dispatcher, keys: list[Key] | None) -> None:
    dispatcher.table.forget(keys)
    if dispatcher.stage is not None:
        await dispatcher.stage.invalidate(keys)
