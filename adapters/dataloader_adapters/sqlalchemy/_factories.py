"""`by_key` and `by_foreign_key`: their checks, and the callback that they share."""

import reprlib
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar, Unpack

from sqlalchemy import ColumnExpressionArgument, inspect
from sqlalchemy.exc import MultipleResultsFound
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker
from sqlalchemy.orm import Mapper, QueryableAttribute
from sqlalchemy.sql.base import ExecutableOption

from dataloader import DataLoader, Emit, LoaderOptions
from dataloader_adapters.sqlalchemy._items import Items, Refused
from dataloader_adapters.sqlalchemy._loader import SessionLoader
from dataloader_adapters.sqlalchemy._query import Query
from dataloader_adapters.sqlalchemy._session import Sharing, uninterrupted

Model = TypeVar("Model")
Source: TypeAlias = AsyncSession | async_sessionmaker[Any]
Ordering: TypeAlias = ColumnExpressionArgument[Any]


def by_key(
    source: Source,
    model: type[Model],
    column: QueryableAttribute[Any],
    *,
    where: ColumnExpressionArgument[bool] | None = None,
    query_options: Iterable[ExecutableOption] = (),
    **options: Unpack[LoaderOptions[Any, Model | None]],
) -> DataLoader[Any, Model]:
    """A loader of the one row whose `column` equals the item. With no such row it is missing."""
    return _build(source, model, column, where, query_options, None, dict(options))


def by_foreign_key(
    source: Source,
    model: type[Model],
    column: QueryableAttribute[Any],
    *,
    order_by: Ordering | list[Ordering] | tuple[Ordering, ...] | None = None,
    where: ColumnExpressionArgument[bool] | None = None,
    query_options: Iterable[ExecutableOption] = (),
    **options: Unpack[LoaderOptions[Any, list[Model]]],
) -> DataLoader[Any, list[Model]]:
    """A loader of the rows whose `column` equals the item, by `order_by` and then primary key."""
    if not isinstance(order_by, (list, tuple)):
        order_by = () if order_by is None else (order_by,)
    return _build(source, model, column, where, query_options, list(order_by), dict(options))


def _build(
    source: Source,
    model: type[Any],
    column: QueryableAttribute[Any],
    where: ColumnExpressionArgument[bool] | None,
    query_options: Iterable[ExecutableOption],
    list_order: list[Any] | None,
    options: dict[str, Any],
) -> DataLoader[Any, Any]:
    _check(source, model, column, query_options, options)
    query = Query(
        model,
        column,
        where=where,
        order_by=() if list_order is None else [*list_order, *inspect(model).primary_key],
        options=tuple(query_options),
        refreshes=isinstance(source, AsyncSession),
    )
    items = Items(column, options.get("key"))
    fetcher = _Fetcher(source, query, items, str(column), lists=list_order is not None)
    # A store needs a name that was chosen: two loaders on one column may differ in `where`.
    default_name = str(column) if options.get("store") is None else None
    options = {"name": default_name, **options, "key": items.value_of}
    if not isinstance(source, AsyncSession):
        return DataLoader(fetcher.request_data, **options)
    return SessionLoader(
        fetcher.request_data,
        Sharing.of(source),
        lambda item: items.could_match(items.value_of(item)),
        fetcher.settle_unsendable,
        options,
    )


def _check(
    source: object, model: object, column: object, query_options: object, options: dict[str, Any]
) -> None:
    if not isinstance(source, (AsyncSession, async_sessionmaker)):
        raise TypeError(
            f"source must be an AsyncSession or an async_sessionmaker, not {type(source).__name__}"
        )
    if isinstance(source, AsyncSession) and options.pop("store", None) is not None:
        raise ValueError(
            "store= cannot be used with a live AsyncSession, as it would share uncommitted rows: "
            "pass an async_sessionmaker"
        )
    mapper = inspect(model, raiseerr=False)
    if not isinstance(mapper, Mapper):
        raise TypeError(f"model must be a mapped class, not {reprlib.repr(model)}")
    if not (
        isinstance(column, QueryableAttribute)
        and column.key in mapper.column_attrs
        and isinstance(column.parent, Mapper)
        and mapper.isa(column.parent)
    ):
        raise TypeError(
            f"column must be a column attribute of {mapper.class_.__name__}, not "
            f"{column if isinstance(column, QueryableAttribute) else reprlib.repr(column)}"
        )
    if isinstance(query_options, ExecutableOption):
        raise TypeError("query_options takes a list of options: put this one in brackets")
    if options.get("key") is not None and not callable(options["key"]):
        raise TypeError(f"key must be callable, not {reprlib.repr(options['key'])}")


class _Fetcher:
    def __init__(
        self, source: Source, query: Query, items: Items, column_name: str, *, lists: bool
    ) -> None:
        self._source = source
        self._query = query
        self._items = items
        self._column_name = column_name
        self._lists = lists

    async def request_data(self, items: list[Any], emit: Emit[Any, Any]) -> None:
        asked = self.settle_unsendable(items, emit)
        if not asked:
            return
        # Closing and `timeout` cancel this task, which would cost a statement its connection.
        source, values = self._source, list(asked)
        if isinstance(source, AsyncSession):
            async with Sharing.of(source).lock:
                found = await uninterrupted(source.run_sync(self._query.run, values))
        else:
            found = await uninterrupted(self._in_own_session(source, values))
        for value, rows in found.items():
            if self._lists:
                emit(asked[value], rows)
            elif len(rows) == 1:
                emit(asked[value], rows[0])
            elif rows:
                problem = f"{len(rows)} rows have {self._column_name} = {reprlib.repr(value)}"
                emit.error(asked[value], MultipleResultsFound(f"{problem}: use by_foreign_key"))

    def settle_unsendable(self, items: list[Any], emit: Emit[Any, Any]) -> dict[Any, Any]:
        """Settle the items that need no statement. Returns the rest, by their column value."""
        asked = {}
        for item in items:
            value = self._items.value_of(item)
            if self._items.could_match(value):
                asked[value] = item
            elif isinstance(value, Refused):
                emit.error(item, value.error_type(value.message))
            elif self._lists:
                emit(item, [])
        return asked

    async def _in_own_session(
        self, sessions: async_sessionmaker[AsyncSession], values: list[Any]
    ) -> dict[Any, list[Any]]:
        async with sessions() as session:
            return await session.run_sync(self._query.run, values)
