"""One bulk read a batch, write-back that delays nobody, and what is stored for how long."""

from collections import namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataloader import ContractError, NotFound, State, codec
from dataloader._tier import brake
from dataloader._tier.visits import MAX_VISITS
from dataloader.stores.formats import unpack_notice
from dataloader.stores.records import pack_record, unpack_record
from tests.engine.kit import Source, settle, start
from tests.engine.store_kit import (
    MISSING,
    RELEASED,
    change,
    load,
    world_fixture,  # noqa: F401
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


async def test_only_what_the_store_lacks_reaches_the_callback(world, source):
    await load(await world.remote(Source()), 1, 3, 4, 5, 6)
    loader = await world.local(source, max_batch_size=3)
    assert await load(loader, 1, 2, 3, 4, 5, 6) == [f"v{n}" for n in range(1, 7)]
    await load(loader, 1, 2)
    operations = await world.here.operations()
    assert sorted(operations) == [("read", [1, 2, 3]), ("read", [4, 5, 6]), ("write", {2: "v2"})]
    assert source.batches == [[2]]
    stats = loader.stats()
    assert (stats.hits, stats.misses, stats.store_hits, stats.store_errors) == (2, 6, 5, 0)
    assert (stats.batches, stats.items_fetched, stats.pending, stats.running) == (1, 1, 0, 0)


async def test_a_stored_item_does_not_wait_for_the_rest_of_its_batch(world, source, held):
    await load(await world.remote(source), 1)
    loader = await world.local(held)
    stored, fetched = loader.load(1), loader.load(2)
    assert await stored == "v1"
    await settle()
    await held.calls[0].answer()
    assert (await fetched, held.batches) == ("v2", [[2]])


async def test_the_next_read_is_sent_before_the_other_answers_are_decoded(world, source):
    items = range(2 * MAX_VISITS)
    await load(await world.remote(source), *items)
    reads_before_each_answer = []

    def decode(data):
        reads_before_each_answer.append(len(world.here.reads))
        return codec.decode(data)

    watching = SimpleNamespace(encode=codec.encode, decode=decode)
    loader = await world.local(source, max_batch_size=1, codec=watching)
    world.here.hold("answer")
    loading = loader.load_many(items)
    await settle()
    await world.here.release()
    assert await loading == [f"v{n}" for n in items]
    assert reads_before_each_answer[0] == MAX_VISITS < reads_before_each_answer[MAX_VISITS - 1]


async def test_a_store_that_never_waits_lets_the_first_caller_wake_before_the_last_read(
    world, source
):
    items = range(20 * MAX_VISITS)
    await load(await world.remote(source), *items)
    loader = await world.local(source, max_batch_size=1)
    first, rest = loader.load(0), loader.load_many(items)
    await first
    assert len(world.here.reads) < len(items) / 2
    assert await rest == [f"v{n}" for n in items]


async def test_writing_back_delays_no_caller_but_closing_waits_for_it(world, source):
    loader = await world.local(source)
    world.here.hold("write")
    assert [await load(loader, 1), await load(loader, 2)] == [["v1"], ["v2"]]
    closing = await start(loader.aclose)
    assert not closing.done
    await world.here.release()
    await closing.result()
    assert await world.here.contents() == {1: "v1", 2: "v2"}


@pytest.mark.parametrize(("bound", "limit"), [("LONG_QUEUE", 2), ("LONG_QUEUE_BYTES", 20)])
async def test_many_waiting_writes_hold_fetches_back(
    world, source, clock, monkeypatch, bound, limit
):
    monkeypatch.setattr(brake, bound, limit)
    await load(await world.remote(source), 9)
    loader = await world.local(source, max_batch_size=2, max_concurrency=1)
    world.here.hold("write")
    job = await start(lambda: loader.load_many([1, 2, 3, 4]))
    assert await load(loader, 9) == ["v9"]  # a hit does not wait
    assert source.batches == [[9], [1, 2]]
    await world.here.release()
    await clock.advance(0)
    assert await job.result() == ["v1", "v2", "v3", "v4"]
    assert (len(await world.here.contents()), loader.stats().store_errors) == (5, 0)


async def test_a_value_that_is_dropped_is_counted_and_its_lease_released(
    world, source, monkeypatch
):
    monkeypatch.setattr(brake, "MAX_QUEUED_BYTES", 20)
    loader = await world.local(source)
    assert await load(loader, 1, 2, 3, 4) == ["v1", "v2", "v3", "v4"]
    written = {1: "v1", 2: "v2", 3: RELEASED, 4: RELEASED}
    assert (await world.here.operations())[1:] == [("write", written)]
    assert loader.stats().store_errors == 2


async def test_the_leases_of_a_write_that_failed_are_released(world, source, monkeypatch):
    async def write(name, entries, write=world.here.write):
        if any(entry.record for entry in entries):
            raise ValueError("too large")
        return await write(name, entries)

    monkeypatch.setattr(world.here, "write", write)
    loader = await world.local(source)
    await load(loader, 1, 2, 3)
    assert (await world.here.operations())[1:] == [("write", dict.fromkeys([1, 2, 3], RELEASED))]
    assert loader.stats().store_errors == 3


async def test_a_value_that_cannot_be_encoded_is_counted(world, source):
    source.value_of = lambda item: object()
    loader = await world.local(source)
    await load(loader, 1, 2)
    assert loader.stats().store_errors == 2


async def test_missing_is_stored_for_missing_ttl(world, clock):
    source = Source(absent=[1])
    await load(await world.remote(source, missing_ttl=5, on_missing=lambda item: "theirs"), 1)
    assert await world.here.contents() == {1: MISSING}
    await clock.advance(4)
    plain, kind = await world.local(source), await world.local(source, on_missing=lambda item: [])
    with pytest.raises(NotFound):
        await plain.load(1)
    assert (await kind.load(1), kind.state(1), source.batches) == ([], State.MISSING, [[1]])
    await clock.advance(1)
    source.absent.clear()
    assert await plain.load(1) == "v1"


async def test_a_missing_ttl_of_zero_neither_writes_nor_believes_missing(world):
    source = Source(absent=[1, 2])
    await load(await world.remote(source), 1)
    await load(await world.local(source, missing_ttl=0), 1, 2)
    assert source.batches == [[1], [1, 2]]
    assert (await world.here.operations())[-1] == ("write", {1: RELEASED, 2: RELEASED})


async def test_prime_and_clear_never_touch_the_store(world, held):
    loader = await world.local(held)
    queued = loader.load(1)
    loader.prime(1, "primed")
    loader.prime(2, "primed", force=True)
    loader.clear(2)
    loader.clear_all()
    assert (await queued, await world.here.operations()) == ("primed", [])


async def test_a_copy_in_memory_expires_with_the_record(world, source, clock):
    await load(await world.remote(source), 1)
    await clock.advance(59)
    loader = await world.local(source)
    change(source)
    assert await load(loader, 1) == ["v1"]
    await clock.advance(1)
    assert await load(loader, 1) == ["new1"]


async def test_the_ttl_of_an_emit_is_the_records(world, clock):
    async def request_data(items, emit):
        for item in items:
            emit(item, "value", ttl=item)

    await load(await world.local(request_data), 0, 5, 100, None)
    assert list(await world.here.contents()) == [5, 100, None]
    await clock.advance(99)
    assert list(await world.here.contents()) == [100, None]


async def test_revalidating_takes_another_workers_newer_value(world, source, clock):
    loader = await world.local(source, stale_while_revalidate=30)
    await load(loader, 1)
    await clock.advance(61)
    change(source)
    await load(await world.remote(source), 1)
    assert [await load(loader, 1), await load(loader, 1)] == [["v1"], ["new1"]]
    assert source.batches == [[1], [1]]


async def test_a_value_served_for_an_error_is_not_stored(world, source, clock):
    loader = await world.local(source, stale_if_error=30)
    await load(loader, 1)
    await clock.advance(61)
    source.value_of = lambda item: 1 / 0
    assert await load(loader, 1) == ["v1"]
    assert (await world.here.operations())[-1] == ("write", {1: RELEASED})
    assert await world.here.contents() == {}


async def test_an_item_emitted_twice_is_taken_back(world):
    async def request_data(items, emit):
        emit(1, "first")
        with pytest.raises(ContractError):
            emit(1, "second")
        emit(2, "v2")

    await load(await world.local(request_data), 1, 2)
    assert await world.here.contents() == {2: "v2"}


async def test_versions_coexist(world, source):
    for version in (None, 1, "1", 0, "") * 2:
        await load(await world.local(source, version=version), 1)
    assert source.batches == [[1]] * 5


async def test_values_keep_their_types(world, source):
    values = [None, {1: (2, 3)}, {4}, datetime(2020, 1, 2, tzinfo=UTC), date(2020, 1, 2)]
    values += [Decimal("1.10"), UUID(int=1), 2**70, b"", True, 1.0]
    writer = Source()
    writer.value_of = values.__getitem__
    await load(await world.remote(writer), *range(len(values)))
    assert repr(await load(await world.local(source), *range(len(values)))) == repr(values)


async def test_a_callers_change_to_its_value_is_not_stored(world, source):
    source.value_of = lambda item: [item]
    world.here.hold("write")
    loader = await world.local(source)
    for item in (1, 2):
        (await loader.load(item)).append("mine")
    await world.here.release()
    assert await world.here.contents() == {1: [1], 2: [2]}


async def test_another_type_is_served_and_logged_once_but_not_stored(world, source, caplog):
    class Slug(str):
        pass

    source.value_of = Slug
    for _ in range(2):
        assert await load(await world.local(source), 1, 2) == ["1", "2"]
    assert await world.here.contents() == {}
    [message] = caplog.messages
    assert "Slug" in message
    assert "codec=" in message


async def test_a_codec_is_for_values_and_never_for_keys(world, source):
    text = SimpleNamespace(encode=str.encode, decode=lambda data: data.decode().upper())
    await load(await world.remote(source, codec=text), 1)
    assert await load(await world.local(source, codec=text), 1) == ["V1"]
    assert await world.here.contents() == {1: b"v1"}


async def test_equal_items_share_an_entry_and_others_never_do(world, source):
    await load(await world.remote(source), 1, (1, 2))
    for item in (1.0, True, namedtuple("Pair", "a b")(1, 2), "1", b"1"):
        await load(await world.local(source), item)
    assert source.batches == [[1, (1, 2)], ["1"], [b"1"]]


async def test_an_item_that_cannot_be_encoded_skips_the_store(world, source, caplog):
    odd = object()
    loader = await world.local(source)
    await load(loader, odd, 1)
    await loader.invalidate([odd])
    await load(loader, odd)
    assert source.batches == [[odd, 1], [odd]]
    assert await world.here.operations() == [("read", [1]), ("write", {1: "v1"}), ("notify", [])]
    [message] = caplog.messages
    assert "key=" in message


@pytest.mark.parametrize("use", ["load", "invalidate", "refresh"])
async def test_key_is_advised_only_for_an_item_that_does_not_fail(world, held, caplog, use):
    bad, good = object(), object()
    loader = await world.local(held)
    await start(lambda: load(loader, bad))
    await held.calls[0].fail(TypeError("not an id"))
    assert caplog.messages == []
    await start(lambda: load(loader, good) if use == "load" else getattr(loader, use)([good]))
    for call in held.calls[1:]:
        await call.answer({good: "value"})
    assert ["key=" in message for message in caplog.messages] == [True]


GOOD = pack_record(codec.encode("stored"), 2_000)


@pytest.mark.parametrize(
    "record",
    [b"", b"junk", GOOD[:-1], GOOD + b"\0", pack_record(b"\xc1", 2_000), pack_record(b"\1", 0)],
    ids=["empty", "junk", "cut", "padded", "undecodable", "expired"],
)
async def test_a_damaged_record_is_a_miss_and_is_repaired(world, source, record):
    await world.here.plant(1, record)
    await world.here.plant(2, GOOD)
    assert await load(await world.local(source), 1, 2) == ["v1", "stored"]
    expected = [("read", [1, 2]), ("force", [1]), ("write", {1: "v1"})]
    assert await world.here.operations() == expected
    assert await world.here.contents() == {1: "v1", 2: "stored"}


@seeded
@given(st.none() | st.binary(), st.floats(allow_nan=False), st.data())
def test_a_record_decodes_whole_or_not_at_all(payload, expires_at, data):
    record = pack_record(payload, expires_at)
    assert unpack_record(record) == (payload, expires_at)
    at = data.draw(st.integers(0, len(record) - 1))
    flipped = bytearray(record)
    flipped[at] ^= data.draw(st.integers(1, 255))
    for damaged in (bytes(flipped), record[:at], record[at + 1 :], record + record[at:]):
        with pytest.raises(ValueError, match="record"):
            unpack_record(damaged)


@seeded
@given(st.binary())
def test_random_bytes_are_no_record_and_no_notice(data):
    for unpack in (unpack_record, unpack_notice):
        with pytest.raises(ValueError, match=r"."):
            unpack(data)
