"""An item's result as bytes: one msgpack map, or one line of JSON."""

import json
import math
from base64 import b64encode
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import msgpack

from dataloader import codec as built_in
from dataloader.codec import Codec

Record: TypeAlias = dict[str, Any]
"""An `index`, and one of `value`, `missing` and `error`."""


def as_msgpack(packer: msgpack.Packer, record: Record, codec: Codec | None) -> bytes:
    if "value" in record:
        record = {"index": record["index"], "value": _encoded(record["value"], codec)}
    packed: bytes = packer.pack(record)
    return packed


def as_json_line(record: Record, codec: Codec | None) -> bytes:
    if "value" in record and codec is not None:
        # Only the codec knows which parts of the value may leave the process.
        record = {"index": record["index"], "encoded": _plain(_encoded(record["value"], codec))}
    elif "value" in record:
        record = record | {"value": _plain(record["value"])}
    # A lone surrogate is all that UTF-8 refuses, and its Python escape is its JSON escape too.
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _encoded(value: object, codec: Codec | None) -> bytes:
    data: object = built_in.encode(value) if codec is None else codec.encode(value)
    if not isinstance(data, bytes):
        raise TypeError(f"codec.encode returned {type(data).__qualname__}, not bytes")
    return data


def _plain(value: Any) -> Any:
    """The nearest that JSON has, for each type that the built-in codec takes."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if kind in (list, tuple, set, frozenset):
        return [_plain(each) for each in value]
    if kind is dict:
        members = {_member_name(key): _plain(each) for key, each in value.items()}
        if len(members) < len(value):
            raise ValueError("two of a dict's keys have the same text in JSON")
        return members
    if kind is timedelta:
        return value.total_seconds()
    if kind in (date, datetime, time):
        return value.isoformat()
    if kind is Decimal or isinstance(value, UUID):
        return str(value)
    if kind is bytes:
        return b64encode(value).decode()
    raise TypeError(f"{kind.__qualname__} is not a type that the built-in codec encodes")


def _member_name(key: object) -> str:
    name = _plain(key)
    return name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)
