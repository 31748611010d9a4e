"""From a request's bytes to its items. Whatever they hold, the only error is a `Refusal`.

A refusal's text is always written here: a decoder's own message could quote the server's files.
"""

import json
from base64 import b64decode
from typing import Any, Final, NoReturn
from urllib.parse import parse_qsl

import msgpack

from dataloader.codec import decode_key, encode_key

from ._wire import JSON_ITEM, MSGPACK, PACKED_ITEM

_MEMBERS_AN_ITEM: Final = 64
_JSON_EXAMPLE: Final = 'a JSON array of items, such as [1, "ada"]'
_NOT_A_KEY: Final = (
    "is not a valid key: it is broken, holds an object or NaN, is nested too deep, "
    "or has too large a number or set"
)


class Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class _Budget:
    """Bounds a request's tuple and set members: a byte can be one, and takes microseconds."""

    def __init__(self, max_items: int) -> None:
        self._most = self._left = _MEMBERS_AN_ITEM * max(max_items, 64)

    def spend(self, members: list[Any]) -> list[Any]:
        self._left -= len(members)
        if self._left < 0:
            raise Refusal(413, f"the items have too many parts: the most is {self._most} in all")
        return members


def items_of_msgpack(body: bytes, max_items: int) -> list[Any]:
    elements = _split(body, max_items)
    try:
        outline = msgpack.unpackb(
            body, list_hook=_Budget(max_items).spend, max_map_len=0, unicode_errors="surrogatepass"
        )
    except ValueError:
        raise Refusal(400, f"an item {_NOT_A_KEY}") from None
    return [
        key if type(key) in (int, str) else _unpack_key(elements[index], index)
        for index, key in enumerate(outline)
    ]


def items_of_json(body: bytes, max_items: int) -> list[Any]:
    try:
        items = _parse_json(body)
    except json.JSONDecodeError as error:
        raise Refusal(
            400,
            f"the body is not JSON at line {error.lineno}, column {error.colno}: "
            f"send {_JSON_EXAMPLE}",
        ) from None
    except ValueError:
        raise Refusal(
            400,
            "the body is not text, or holds NaN, Infinity or too large a number: "
            f"send {_JSON_EXAMPLE}, or msgpack with Content-Type: {MSGPACK}",
        ) from None
    if not isinstance(items, list):
        raise Refusal(400, f"the body must be {_JSON_EXAMPLE}")
    _check_count(len(items), max_items)
    budget = _Budget(max_items)
    budget.spend(items)
    return [_key_of_json(item, index, budget) for index, item in enumerate(items)]


def item_of_query(query: bytes) -> tuple[Any, bool]:
    """The one item of a GET, and whether it came as msgpack."""
    # Bytes that are not UTF-8 may belong to a parameter of the application's own.
    text = query.decode(errors="surrogateescape")
    fields = parse_qsl(text, keep_blank_values=True, errors="surrogateescape")
    given = [(name, value) for name, value in fields if name in (JSON_ITEM, PACKED_ITEM)]
    if len(given) != 1:
        raise Refusal(400, f"a GET takes one item, as in ?{JSON_ITEM}=7: POST {_JSON_EXAMPLE}")
    name, value = given[0]
    if name == JSON_ITEM:
        return _typed_item(value), False
    try:
        data = b64decode(value + "=" * (-len(value) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise Refusal(400, f"{PACKED_ITEM} is not base64url") from None
    return items_of_msgpack(msgpack.Packer().pack_array_header(1) + data, 1)[0], True


def _typed_item(text: str) -> Any:
    """JSON, except that a word needs no quotes."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refusal(400, "the item is not UTF-8") from None
    try:
        item = _parse_json(text)
    except ValueError:
        if text.lstrip().startswith(("[", "{", '"')):
            raise Refusal(400, 'the item is broken JSON: write a tuple as [1,"ada"]') from None
        return text
    return _key_of_json(item, 0, _Budget(1))


def _parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise Refusal(400, "the JSON is nested too deep") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _key_of_json(item: Any, index: int, budget: _Budget) -> Any:
    try:
        return _canonical(_with_tuples(item, budget))
    except (TypeError, ValueError, RecursionError):
        raise Refusal(400, f"item {index} {_NOT_A_KEY}") from None


def _with_tuples(item: Any, budget: _Budget) -> Any:
    if type(item) is not list:
        return item
    return tuple([_with_tuples(each, budget) for each in budget.spend(item)])


def _split(body: bytes, max_items: int) -> list[bytes]:
    """Each element's bytes. Nothing is built yet, so a length that lies reserves no memory."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(body))
    unpacker.feed(body)
    elements = []
    try:
        count = unpacker.read_array_header()
        _check_count(count, max_items)
        for _ in range(count):
            start = unpacker.tell()
            unpacker.skip()
            elements.append(body[start : unpacker.tell()])
    except msgpack.StackError:
        raise Refusal(400, "the msgpack is nested too deep") from None
    except (ValueError, msgpack.UnpackException):
        raise Refusal(400, "the msgpack is broken, cut short or not an array of items") from None
    if unpacker.tell() != len(body):
        raise Refusal(400, "the msgpack goes on after its items")
    return elements


def _unpack_key(data: bytes, index: int) -> Any:
    try:
        return _canonical(decode_key(data))
    except ValueError:
        raise Refusal(400, f"item {index} {_NOT_A_KEY}") from None


def _canonical(key: Any) -> Any:
    """Equal items share a fetch, so one client's `1.0` must not be what is fetched for `1`."""
    return decode_key(encode_key(key))


def _check_count(count: int, max_items: int) -> None:
    if count > max_items:
        raise Refusal(413, f"too many items: {count}, and the most is {max_items}")
