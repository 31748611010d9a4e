"""`RemoteLoader`: a loader whose source is a loader that is served elsewhere."""

from collections.abc import Mapping
from typing import Any, Final, NoReturn, TypeVar, Unpack

from aiohttp import ClientSession

from dataloader import DataLoader, DataLoaderError, Emit, LoaderOptions, NotFound, Overloaded
from dataloader import codec as built_in
from dataloader.codec import Codec, encode_key

from .._client.splitting import also_splitting_on
from ._connection import Connection, TooLarge
from ._records import Record
from ._wire import Failure, check_codec

Item = TypeVar("Item")
Value = TypeVar("Value")

_FAILURES: Final[dict[str, tuple[type[DataLoaderError], str]]] = {
    Failure.INVALID: (DataLoaderError, "refused the item as invalid"),
    Failure.OVERLOADED: (Overloaded, "has too many items pending to take this one"),
    Failure.UNENCODABLE: (DataLoaderError, "cannot encode the value: both ends need a codec="),
    Failure.FAILED: (DataLoaderError, "failed to load the item: its log has the cause"),
}


class RemoteLoader(DataLoader[Item, Value]):
    """Loads from `aiohttp_routes` or `asgi_app` at `url`. Close it with `async with`.

    `headers` go with every request. A `session` stays the caller's to close. `options` are
    those of `DataLoader`. `codec` must match the server's, and also encodes for a `store`. With
    `key=`, it is the key that is sent.
    """

    def __init__(
        self,
        url: str,
        *,
        session: ClientSession | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[LoaderOptions[Item, Value]],
    ) -> None:
        if "request_one" in options:
            raise TypeError("RemoteLoader sets request_one itself, to the server's GET route")
        codec = options.get("codec")
        check_codec(codec)
        self._connection = Connection(url, session, headers or {})
        route = _Route(self._connection, codec, options.get("key"))
        options["request_one"] = route.request_one
        options["split_on"] = also_splitting_on(TooLarge, options.get("split_on"))
        super().__init__(route.request_data, **options)

    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            "RemoteLoader needs an event loop, and plain `with` has none: use `async with`, or "
            "BlockingLoader(RemoteLoader(url))"
        )

    async def aclose(self) -> None:
        """Fail the waiting callers with `LoaderClosed`, cancel the requests and disconnect.

        If this is cancelled, the loader is closed all the same; only the wait is cut short.
        """
        try:
            await super().aclose()
        finally:
            await self._connection.close()


class _Route:
    """The two callbacks."""

    def __init__(self, connection: Connection, codec: Codec | None, identify: Any) -> None:
        self._connection = connection
        self._decode = built_in.decode if codec is None else codec.decode
        self._identify = identify

    async def request_data(self, items: list[Any], emit: Emit[Any, Any]) -> None:
        batch = []
        for item in items:
            try:
                batch.append((item, self._key_of(item)))
            except (TypeError, ValueError) as error:
                emit.error(item, error)
        if batch:
            await self._post(batch, emit)

    async def request_one(self, item: Any) -> Any:
        record = await self._connection.get(self._key_of(item))
        if record.get("missing"):
            raise NotFound(item)
        return self._value_of(record)

    async def _post(self, batch: list[tuple[Any, bytes]], emit: Emit[Any, Any]) -> None:
        def deliver(record: Record) -> None:
            item = batch[record["index"]][0]
            if record.get("missing"):
                return  # an item that is not emitted is missing once the call has ended well
            try:
                value = self._value_of(record)
            except DataLoaderError as error:
                emit.error(item, error)
            else:
                emit(item, value)

        await self._connection.post([key for _, key in batch], deliver)

    def _key_of(self, item: Any) -> bytes:
        try:
            return encode_key(item if self._identify is None else self._identify(item))
        except TypeError as error:
            raise TypeError(
                f"cannot send the item ({error}): give RemoteLoader a key= that returns a "
                "number, a string or a tuple of them"
            ) from None

    def _value_of(self, record: Record) -> Any:
        label = self._connection.label
        if "error" in record:
            kind, what = _FAILURES.get(str(record["error"]), _FAILURES[Failure.FAILED])
            raise kind(f"{label} {what}")
        try:
            return self._decode(record["value"])
        except Exception as error:
            raise DataLoaderError(
                f"cannot decode the value from {label}: both ends need the same codec="
            ) from error
