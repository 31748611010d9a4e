"""Whatever a request holds, the decoder gives sound items or a refusal, in bounded memory."""

import json
import tracemalloc
from base64 import urlsafe_b64encode
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataloader.codec import encode_key
from dataloader_adapters.http._requests import (
    Refusal,
    item_of_query,
    items_of_json,
    items_of_msgpack,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

keys = st.recursive(
    st.none() | st.integers() | st.text() | st.binary() | st.uuids() | st.datetimes(),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3),
    max_leaves=5,
)


def trees(leaves):
    return st.recursive(
        st.none() | st.booleans() | st.floats() | st.text(max_size=3) | leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
        max_leaves=6,
    )


def pack(items):
    return msgpack.Packer().pack_array_header(len(items)) + b"".join(map(encode_key, items))


extensions = st.builds(msgpack.ExtType, st.integers(0, 9), st.binary(max_size=16))
bodies = st.one_of(
    st.binary(),
    st.lists(keys, max_size=5).map(pack),
    st.lists(trees(extensions), max_size=5).map(msgpack.packb),
    st.lists(trees(st.integers()), max_size=5).map(lambda items: json.dumps(items).encode()),
)


@seeded
@given(st.lists(keys, max_size=4))
def test_sound_items_arrive(items):
    assert items_of_msgpack(pack(items), 4) == items


@seeded
@given(bodies, st.integers(0, 40), st.integers(0, 2), st.binary(max_size=2))
def test_any_request_gives_items_or_a_refusal(body, place, removed, inserted):
    for data in (body, body[:place] + inserted + body[place + removed :]):
        for items in decodings(data):
            assert len(items) <= 4
            assert items_of_msgpack(pack(items), 4) == items
            hash(tuple(items))


def decodings(data):
    for decode in (items_of_msgpack, items_of_json):
        with suppress(Refusal):
            yield decode(data, 4)
    for query in (data, b"item=" + data, b"packed_item=" + urlsafe_b64encode(data[1:])):
        with suppress(Refusal):
            yield [item_of_query(query)[0]]


@pytest.mark.parametrize(
    "body",
    [
        b"\x91" + b"\xdc\xff\xff" * 1_000 + bytes(70_000),
        b"\x91\xc6\xff\xff\xff\xff",
        b"\x91" * 70_000,
        b"[" * 70_000,
        b"[" + b"9" * 70_000 + b"]",
        msgpack.packb([msgpack.ExtType(5, b"1e999999999")]),
    ],
    ids=["nested-lengths", "length", "deep", "deep-json", "digits", "exponent"],
)
@pytest.mark.parametrize("decode", [items_of_msgpack, items_of_json])
def test_a_small_body_cannot_ask_for_much_memory(decode, body):
    tracemalloc.start()
    try:
        with pytest.raises(Refusal):
            decode(body, 64)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
