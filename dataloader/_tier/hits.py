"""The usual end of a lookup, in which the store had every item. It is compiled."""

from collections.abc import Iterable
from typing import Any

from dataloader import codec as built_in
from dataloader._base.keys import Key
from dataloader._core.batch import Batch
from dataloader._core.table import Table
from dataloader.codec.values import Codec, decode_each
from dataloader.stores.records import unpack_values


def serve_all(
    table: Table,
    batch: Batch,
    keys: Iterable[Key],
    answers: list[Any],
    codec: Codec,
    now: float,
    longest_ttl: float,
) -> int:
    """Says how many it settled, or -1, with nothing done, if any answer needs a closer look."""
    payloads, expiries = unpack_values(answers, now)
    if len(payloads) != len(answers):
        return -1
    try:
        values = decode_each(payloads) if codec is built_in else list(map(codec.decode, payloads))
    except Exception:
        return -1
    waiters, count, clock = batch.waiters, 0, table.cache.now()
    for index, key in enumerate(keys):
        if key in waiters:
            ttl = expiries[index] - now
            table.settle(batch, key, values[index], min(ttl, longest_ttl), clock)
            count += 1
    return count
