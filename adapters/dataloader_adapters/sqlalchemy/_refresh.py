"""How new values reach the objects that a session already holds, which a SELECT leaves alone.

A value is replaced only where that cannot lose an edit: the attribute has no unflushed change, and
its value is immutable. A dict may have been edited in place, and nothing shows that.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from sqlalchemy import event, inspect, select, tuple_
from sqlalchemy.orm import Mapper, Session
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.sql.base import ExecutableOption

from dataloader_adapters.sqlalchemy._origin import primary_key

_IMMUTABLE = (type(None), int, float, str, bytes, Decimal, date, time, timedelta, UUID, Enum)
# A batch of foreign keys can have any number of rows, and databases limit a statement's size.
_OBJECTS_PER_STATEMENT = 1000


def selected_columns(mapper: Mapper[Any], options: Sequence[ExecutableOption]) -> list[str]:
    """The keys of the columns that a SELECT of the model has anyway, and so cost nothing."""
    if not options:
        return [key for key in _columns(mapper) if not mapper.column_attrs[key].deferred]
    words = set(str(select(mapper).options(*options)).replace(",", " ").split())
    return [key for key in _columns(mapper) if str(mapper.columns[key]) in words]


@contextmanager
def noting_new_objects(session: Session) -> Iterator[set[int]]:
    """The `id` of each object that the block's statements add to the session."""
    new: set[int] = set()

    def note(session: Session, instance: object) -> None:
        new.add(id(instance))

    event.listen(session, "loaded_as_persistent", note)
    try:
        yield new
    finally:
        event.remove(session, "loaded_as_persistent", note)


def refresh_from_row(instance: object, keys: Sequence[str], values: Sequence[Any]) -> None:
    held = vars(instance)
    for key, new in zip(keys, values, strict=False):
        old = held.get(key, new)
        if isinstance(old, _IMMUTABLE) and isinstance(new, _IMMUTABLE) and old != new:
            state: Any = inspect(instance)
            if key in state.unmodified and not _guards_an_edit(state, key):
                set_committed_value(instance, key, new)


def _guards_an_edit(state: Any, key: str) -> bool:
    """An edit must be flushed against the version that it was made on."""
    mapper = state.mapper
    if mapper.columns[key] is not mapper.version_id_col:
        return False
    held = (state.dict.get(prop.key) for prop in (*mapper.column_attrs, *mapper.composites))
    return state.modified or not all(isinstance(value, _IMMUTABLE) for value in held)


def refresh_unselected(session: Session, instances: Sequence[Any], selected: Sequence[str]) -> None:
    """Fetch the loaded columns that the batch's statement left out: deferred, or a subclass's.

    Expiring them would be cheaper, but async code cannot read an expired attribute.
    """
    by_mapper: dict[Mapper[Any], list[Any]] = defaultdict(list)
    for instance in instances:
        by_mapper[inspect(instance).mapper].append(instance)
    for mapper, members in by_mapper.items():
        stale = [
            key
            for key in _columns(mapper)
            if key not in selected
            and any(isinstance(vars(each).get(key, ...), _IMMUTABLE) for each in members)
        ]
        if stale:
            for start in range(0, len(members), _OBJECTS_PER_STATEMENT):
                _fetch(session, mapper, stale, members[start : start + _OBJECTS_PER_STATEMENT])


def _fetch(session: Session, mapper: Mapper[Any], stale: list[str], instances: list[Any]) -> None:
    by_identity = {inspect(instance).identity: instance for instance in instances}
    key = primary_key(mapper.class_)
    attributes = [getattr(mapper.class_, name) for name in stale]
    for row in session.execute(
        select(*attributes, *key).where(tuple_(*key).in_(list(by_identity)))
    ):
        refresh_from_row(by_identity[row[len(stale) :]], stale, row)


def _columns(mapper: Mapper[Any]) -> list[str]:
    """Not a composite's, which is mutable, or a `query_expression`, which one query computed."""
    in_composites = {prop.key for composite in mapper.composites for prop in composite.props}
    return [
        prop.key
        for prop in mapper.column_attrs
        if prop.key not in in_composites and ("query_expression", True) not in prop.strategy_key
    ]
