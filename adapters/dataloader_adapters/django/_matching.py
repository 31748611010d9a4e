"""SQL that compares columns with each of a batch's values, as `filter(column=value)` would."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import BooleanField, CharField, F, Func, TextField
from django.db.models.sql.compiler import SQLCompiler

from dataloader_adapters.django._items import is_built_in

_Values = tuple[Any, ...]
_Sql = tuple[str, Sequence[Any]]
_CHUNK = 64


class _Comparisons(Func):
    """The lookups are made as it compiles: as sources, they would be copied with each queryset."""

    def __init__(self, columns: Sequence[str], values: Sequence[_Values]) -> None:
        super().__init__(*map(F, columns))
        self._values = values

    def _tests(self, compiler: SQLCompiler) -> list[_Sql]:
        columns: list[Any] = self.get_source_expressions()

        def equals(column: Any, value: Any) -> _Sql:
            return compiler.compile(column.get_lookup("exact")(column, value))

        return [_join("({} AND {})", [*map(equals, columns, each)]) for each in self._values]


class EqualsAny(_Comparisons):
    output_field = BooleanField()

    def as_sql(self, compiler: SQLCompiler, *args: Any, **kwargs: Any) -> Any:
        return _join("({} OR {})", self._tests(compiler))


class AmongIntegers(Func):
    """`__in` for integers that are known to be good, without Django's checks of each one."""

    output_field = BooleanField()

    def __init__(self, column: str, integers: list[int]) -> None:
        super().__init__(F(column))
        self._integers = integers

    def as_sql(self, compiler: SQLCompiler, *args: Any, **kwargs: Any) -> Any:
        column = compiler.compile(self.get_source_expressions()[0])
        marks = ", ".join(["%s"] * len(self._integers))
        return _join("{} IN ({})", [column, (marks, self._integers)])


class PositionsMatched(_Comparisons):
    """The positions of the values that the row equals, as a text that `positions` reads.

    There may be several, as under a collation that ignores case.
    """

    output_field = TextField()

    def as_sql(
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper, *args: Any, **kwargs: Any
    ) -> Any:
        concatenate = "CONCAT({}, {})" if connection.vendor == "mysql" else "({} || {})"
        marks = [_when(test, (f"'{n},'", ())) for n, test in enumerate(self._tests(compiler))]
        first: Any = self.get_source_expressions()[0]
        if len(marks) <= _CHUNK or not is_built_in(first.output_field):
            return _join(concatenate, marks)
        chunks = [
            _when(compiler.compile(among), _join(concatenate, marks[start : start + _CHUNK]))
            for start, among in self._chunks()
        ]
        return _join(concatenate, chunks)

    def as_postgresql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Any:
        """Text is sought in arrays, as the JIT takes seconds over a CASE for each value."""
        first: Any
        first, *others = self.get_source_expressions()
        field = first.output_field
        if others or not (isinstance(field, (CharField, TextField)) and is_built_in(field)):
            return self.as_sql(compiler, connection)
        column, in_column = compiler.compile(first)
        chunks = []
        for start, among in self._chunks():
            values = [field.get_db_prep_value(each, connection) for each in among.rhs]
            # The NULL at its end gives the array the column's real type, such as citext.
            array = f"ARRAY[{'%s, ' * len(values)}CASE WHEN false THEN {column} END]"
            offset = f"+{start - 1},"
            found = f"array_to_string(array_positions({array}, {column}), '{offset}') || '{offset}'"
            chunks.append(_when(compiler.compile(among), (found, (*values, *in_column * 2))))
        return _join("({} || {})", chunks)

    def _chunks(self) -> Iterator[tuple[int, Any]]:
        """One IN, which the database hashes, spares each row a whole chunk of comparisons."""
        first: Any = self.get_source_expressions()[0]
        for start in range(0, len(self._values), _CHUNK):
            values = [each[0] for each in self._values[start : start + _CHUNK]]
            yield start, first.get_lookup("in")(first, values)


def positions(text: str) -> list[int]:
    """Each position ends in a comma, and may be a sum: `"0,4+63,"` is 0 and 67."""
    return [sum(map(int, each.split("+"))) for each in text.split(",")[:-1]]


def _when(test: _Sql, text: _Sql) -> _Sql:
    return _join("CASE WHEN {} THEN {} ELSE '' END", [test, text])


def _join(template: str, parts: list[_Sql]) -> _Sql:
    """As a balanced tree: a chain would pass SQLite's limit of 1,000 on an expression's depth."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    left, right = _join(template, parts[:half]), _join(template, parts[half:])
    return template.format(left[0], right[0]), (*left[1], *right[1])
