"""How new values reach the objects that a session already holds.

`populate_existing` would drop unflushed changes, even one made while the statement ran, and unload
the relationships that other code has loaded.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from sqlalchemy import event, inspect, select, tuple_
from sqlalchemy.orm import ColumnProperty, Mapper, Session
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.sql.base import ExecutableOption

Properties: TypeAlias = Sequence[ColumnProperty[Any]]

# A batch of foreign keys can have any number of rows, and drivers limit the parameters.
_OBJECTS_PER_STATEMENT = 1000


def selected_properties(mapper: Mapper[Any], options: Sequence[ExecutableOption]) -> Properties:
    """The model's columns, less those that the mapping or an option defers."""
    if not options:
        return [prop for prop in _columns(mapper) if not prop.deferred]
    compiled: Any = select(mapper).options(*options).compile()
    selected = set(compiled.compile_state.statement.selected_columns)
    return [prop for prop in _columns(mapper) if not selected.isdisjoint(prop.columns)]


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


def refresh_from_row(instance: object, properties: Properties, row: Sequence[Any]) -> None:
    """Bring the columns that have no unflushed change up to date."""
    state: Any = inspect(instance)
    held = state.dict
    changed = []
    for prop, value in zip(properties, row, strict=False):
        old = held.get(prop.key, value)
        column = prop.columns[0]
        if old is value or column.type.compare_values(old, value):
            continue
        # An edit must be flushed against the version that it was made on.
        guards_an_edit = state.modified and column is state.mapper.version_id_col
        if prop.key in state.unmodified and not guards_an_edit:
            set_committed_value(instance, prop.key, value)
            changed.append(prop.key)
    if changed:  # composites and mutable types rebuild themselves on this event
        state.manager.dispatch.refresh(state, None, changed)


def refresh_unselected(session: Session, instances: Sequence[Any], selected: Properties) -> None:
    """Fetch the loaded columns that the batch's statement left out: deferred, or a subclass's.

    Expiring them would be cheaper, but async code cannot read an expired attribute.
    """
    selected_keys = {prop.key for prop in selected}
    by_mapper: dict[Mapper[Any], list[Any]] = defaultdict(list)
    for instance in instances:
        by_mapper[inspect(instance).mapper].append(instance)
    for mapper, members in by_mapper.items():
        stale = [
            prop
            for prop in _columns(mapper)
            if prop.key not in selected_keys and any(prop.key in vars(each) for each in members)
        ]
        if stale:
            for start in range(0, len(members), _OBJECTS_PER_STATEMENT):
                _fetch(session, mapper, stale, members[start : start + _OBJECTS_PER_STATEMENT])


def _fetch(session: Session, mapper: Mapper[Any], stale: Properties, instances: list[Any]) -> None:
    by_identity = {inspect(instance).identity: instance for instance in instances}
    key_properties = map(mapper.get_property_by_column, mapper.primary_key)
    key = [getattr(mapper.class_, prop.key) for prop in key_properties]
    attributes = [getattr(mapper.class_, prop.key) for prop in stale]
    statement = select(*attributes, *key).where(tuple_(*key).in_(list(by_identity)))
    for row in session.execute(statement):
        refresh_from_row(by_identity[row[len(stale) :]], stale, row)


def _columns(mapper: Mapper[Any]) -> Properties:
    """Not a `query_expression`, whose value only the query that loaded it can compute."""
    return [
        prop for prop in mapper.column_attrs if ("query_expression", True) not in prop.strategy_key
    ]
