"""What each kind of loader does with a batch, given a session: ask, then answer each item."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeAlias

from sqlalchemy import Dialect
from sqlalchemy.exc import DataError, DBAPIError, MultipleResultsFound, ProgrammingError
from sqlalchemy.orm import Mapper, Session

from dataloader import Emit
from dataloader_adapters._paging import Page, Pager, SortKey, Window, page_arguments
from dataloader_adapters._refusing import Refused
from dataloader_adapters.sqlalchemy._items import Items, Parameters
from dataloader_adapters.sqlalchemy._query import Query
from dataloader_adapters.sqlalchemy._sorting import Term

Fetch: TypeAlias = Callable[[Session, Sequence[Parameters]], list[Any]]

MISSING = object()


class Lookup(ABC):
    def __init__(self, items: Items, mapper: Mapper[Any]) -> None:
        self._items = items
        self._mapper = mapper

    @abstractmethod
    def _fetch_for(self, item: Any) -> Fetch:
        """How to fetch the batch that has this item."""

    @abstractmethod
    def _answer(self, item: Any, rows: list[Any], emit: Emit[Any, Any]) -> None: ...

    def read(self, item: Any) -> tuple[Hashable, Parameters | None]:
        return self._items.read(item)

    def identity(self, item: Any) -> Hashable:
        return self.read(item)[0]

    def settle_unsendable(self, items: list[Any], emit: Emit[Any, Any]) -> list[Any]:
        """Settle the items that need no statement, and return the rest with their parameters."""
        asked = []
        for item in items:
            identity, parameters = self.read(item)
            if parameters is not None:
                asked.append((item, parameters))
            elif isinstance(identity, Refused):
                emit.error(item, identity.error)
            else:
                self._answer(item, [], emit)
        return asked

    def fetch(self, session: Session, asked: list[Any]) -> list[Any]:
        """For each asked item, its rows or its own error."""
        fetch, batch = self._fetch_for(asked[0][0]), [parameters for _, parameters in asked]
        if not self._items.database_may_refuse:
            return fetch(session, batch)
        if session.autoflush:  # now, or a rolled back savepoint would take the changes with it
            session.flush()
        return self._sparing_the_rest(fetch, session, batch)

    def answer(self, asked: list[Any], found: list[Any], emit: Emit[Any, Any]) -> None:
        for (item, _), rows in zip(asked, found, strict=True):
            if isinstance(rows, Exception):
                emit.error(item, rows)
            else:
                self._answer(item, rows, emit)

    def _sparing_the_rest(
        self, fetch: Fetch, session: Session, batch: Sequence[Parameters]
    ) -> list[Any]:
        """Halve a batch until each value that PostgreSQL refuses is alone."""
        connection = session.connection(bind_arguments={"mapper": self._mapper})
        in_transaction = not getattr(connection.connection.dbapi_connection, "autocommit", False)
        try:
            with (
                connection.begin_nested() if in_transaction else nullcontext(),
                session.no_autoflush,
            ):
                return fetch(session, batch)
        except DBAPIError as error:
            if not _could_be_a_values_fault(error):
                raise
            if len(batch) == 1:
                return [error]
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [rows for half in halves for rows in self._sparing_the_rest(fetch, session, half)]


class KeyLookup(Lookup):
    """Its items are keys. `value` turns an item's rows into its value, which may be `MISSING`."""

    def __init__(
        self,
        items: Items,
        mapper: Mapper[Any],
        fetch: Fetch,
        value: Callable[[Any, list[Any]], Any],
    ) -> None:
        super().__init__(items, mapper)
        self._fetch = fetch
        self._value = value

    def _fetch_for(self, item: Any) -> Fetch:
        return self._fetch

    def _answer(self, item: Any, rows: list[Any], emit: Emit[Any, Any]) -> None:
        try:
            value = self._value(item, rows)
        except MultipleResultsFound as error:
            emit.error(item, error)
        else:
            if value is not MISSING:
                emit(item, value)


class PageLookup(Lookup):
    """Its items are pages, and those of one batch differ only in their parents."""

    def __init__(
        self,
        parents: Items,
        mapper: Mapper[Any],
        query: Query,
        terms: Sequence[Term],
        pager: Pager,
        dialect: Callable[[], Dialect],
    ) -> None:
        super().__init__(parents, mapper)
        self._query = query
        self._terms = terms
        self._pager = pager
        self._dialect = dialect

    def read(self, item: Any) -> tuple[Hashable, Parameters | None]:
        try:
            self._window(item)
        except (TypeError, ValueError) as error:
            return Refused.of(item, error), None
        parent, parameters = super().read(item.parent_key)
        return parent if isinstance(parent, Refused) else (parent, page_arguments(item)), parameters

    def _fetch_for(self, item: Page) -> Fetch:
        return partial(self._query.pages, self._terms, self._window(item))

    def _answer(self, item: Page, rows: list[Any], emit: Emit[Any, Any]) -> None:
        emit(item, self._pager.slice(self._window(item), rows))

    def _window(self, page: object) -> Window:
        return self._pager.window(page, self._fits)

    def _fits(self, sort_key: SortKey) -> bool:
        return len(sort_key) == len(self._terms) and all(
            term.fits(value, self._dialect())
            for term, value in zip(self._terms, sort_key, strict=True)
        )


def _could_be_a_values_fault(error: DBAPIError) -> bool:
    """SQLAlchemy 2.0 leaves asyncpg's data errors, which are SQLSTATE class 22, unclassified."""
    state = str(getattr(error.orig, "sqlstate", ""))
    return isinstance(error, (DataError, ProgrammingError)) or state.startswith("22")
