"""A batch's statement, in its three forms: rows, an aggregate, and pages."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlalchemy import Dialect, Select, and_, func, select
from sqlalchemy.orm import Session
from sqlalchemy.sql.base import ExecutableOption

from dataloader_adapters._paging import SortKey, Window
from dataloader_adapters.sqlalchemy._items import Parameters
from dataloader_adapters.sqlalchemy._matching import InList, Numbered, matching
from dataloader_adapters.sqlalchemy._origin import Origin, primary_key
from dataloader_adapters.sqlalchemy._refresh import (
    noting_new_objects,
    refresh_from_row,
    refresh_unselected,
    selected_columns,
)
from dataloader_adapters.sqlalchemy._sorting import Term, beyond


class Query:
    """Each method sends one statement, and returns a list for each member of the batch."""

    def __init__(
        self,
        origin: Origin,
        dialect: Callable[[], Dialect],
        where: Any,
        options: Iterable[ExecutableOption] = (),
        *,
        refreshes: bool = False,
    ) -> None:
        if isinstance(options, ExecutableOption):
            raise TypeError("query_options takes a list of options: put this one in brackets")
        self._origin = origin
        self._dialect = dialect
        self._conditions = [] if where is None else [origin.condition(where)]
        self._options = tuple(options)
        self._refreshed = selected_columns(origin.mapper, self._options) if refreshes else None
        # With the model last, SQLAlchemy selects each column once.
        self._row = [*(getattr(origin.child, key) for key in self._refreshed or ()), origin.child]

    def rows(
        self, order: Sequence[Any], session: Session, batch: Sequence[Parameters]
    ) -> list[list[Any]]:
        match = self._matching(batch)
        statement = self._matched(match, *self._row).order_by(*order)
        found: list[list[Any]] = [[] for _ in batch]
        for row in self._objects(session, statement, match, 1):
            found[match.position(row[0])].append(row[-1])
        return found

    def aggregate(
        self, expression: Any, session: Session, batch: Sequence[Parameters]
    ) -> list[list[Any]]:
        match = self._matching(batch)
        statement = self._matched(match, expression).group_by(match.owner)
        found: list[list[Any]] = [[] for _ in batch]
        for row in session.execute(statement, match.parameters):
            found[match.position(row[0])].append(row[-1])
        return found

    def pages(
        self,
        terms: Sequence[Term],
        window: Window,
        session: Session,
        batch: Sequence[Parameters],
    ) -> list[list[tuple[Any, SortKey]]]:
        """Only keys are ranked. The few that are kept are then joined to their rows."""
        match, child_key = self._matching(batch), primary_key(self._origin.child)
        dialect = self._dialect()
        backward = [term.reversed() for term in terms]
        order = [term.ordering() for term in (backward if window.from_end else terms)]
        # Dense, so that a child which a join repeats takes one place.
        place = func.dense_rank().over(partition_by=match.owner, order_by=order)
        ranking = self._matched(
            match,
            place.label("place"),
            *(term.stored(dialect).label(f"sort_{n}") for n, term in enumerate(terms)),
            *(column.label(f"key_{n}") for n, column in enumerate(child_key)),
        )
        for bound, direction in ((window.after, terms), (window.before, backward)):
            if bound is not None:
                ranking = ranking.where(beyond(direction, bound, dialect))
        ranked = ranking.subquery()
        leading = [ranked.c.dataloader_owner, *(ranked.c[f"sort_{n}"] for n in range(len(terms)))]
        same_row = and_(*(column == ranked.c[f"key_{n}"] for n, column in enumerate(child_key)))
        statement = (
            select(*leading, *self._row)
            .join_from(ranked, self._origin.child, same_row)
            .where(ranked.c.place <= window.limit)
            .order_by(ranked.c.place)
        )
        found: list[list[tuple[Any, SortKey]]] = [[] for _ in batch]
        for row in self._objects(session, statement, match, len(leading)):
            found[match.position(row[0])].append((row[-1], tuple(row[1 : len(leading)])))
        return found

    def _matching(self, batch: Sequence[Parameters]) -> InList | Numbered:
        return matching(self._origin.keys, batch, self._dialect)

    def _matched(self, match: InList | Numbered, *columns: Any) -> Select[Any]:
        statement = self._origin.select(match.owner.label("dataloader_owner"), *columns)
        return match.limit(statement).where(*self._conditions)

    def _objects(
        self, session: Session, statement: Select[Any], match: InList | Numbered, leading: int
    ) -> Sequence[Any]:
        """Rows of `leading` columns and then `self._row`. All have been read when this returns."""
        with noting_new_objects(session) as new:
            result = session.execute(statement.options(*self._options), match.parameters)
            rows = result.unique(lambda row: (row[0], id(row[-1]))).all()
        if self._refreshed is not None:
            held = {id(row[-1]): row for row in rows if id(row[-1]) not in new}.values()
            for row in held:
                refresh_from_row(row[-1], self._refreshed, row[leading:])
            refresh_unselected(session, [row[-1] for row in held], self._refreshed)
        return rows
