"""The usual end of a lookup, in which the store had every item. It is compiled."""

from collections.abc import Callable
from typing import Any

from dataloader._base.keys import Key
from dataloader._core.batch import Batch
from dataloader._core.table import Table
from dataloader.stores.formats import unpack_values


def serve_all(
    table: Table,
    batch: Batch,
    keys: list[Key],
    records: list[bytes],
    decode: Callable[[bytes], Any],
    now: float,
    longest_ttl: float,
) -> int:
    """Says how many it settled, or -1, with nothing done, if any record needs a closer look."""
    payloads, expiries = unpack_values(records, now)
    if len(payloads) != len(keys):
        return -1
    try:
        values = [decode(payload) for payload in payloads]
    except Exception:
        return -1
    waiters, count = batch.waiters, 0
    for index in range(len(keys)):
        if keys[index] in waiters:
            ttl = expiries[index] - now
            table.settle(batch, keys[index], values[index], min(ttl, longest_ttl))
            count += 1
    return count
