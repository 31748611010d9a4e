"""SQL that compares columns with each of a batch's values, as `filter(column=value)` would."""

from collections.abc import Sequence
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import BooleanField, F, Func, TextField
from django.db.models.sql.compiler import SQLCompiler

Values = tuple[Any, ...]


class _Comparisons(Func):
    """The lookups are made as it compiles: as sources, they would be copied with each queryset."""

    def __init__(self, columns: Sequence[str], values: Sequence[Values]) -> None:
        super().__init__(*map(F, columns))
        self._values = values

    def _compile(self, compiler: SQLCompiler) -> tuple[list[str], list[Any]]:
        columns: list[Any] = self.get_source_expressions()
        tests, parameters = [], list[Any]()
        for values in self._values:
            parts = []
            for column, value in zip(columns, values, strict=True):
                sql, some = compiler.compile(column.get_lookup("exact")(column, value))
                parts.append(sql)
                parameters += some
            tests.append(f"({' AND '.join(parts)})")
        return tests, parameters


class EqualsAny(_Comparisons):
    output_field = BooleanField()

    def as_sql(self, compiler: SQLCompiler, *args: Any, **kwargs: Any) -> Any:
        tests, parameters = self._compile(compiler)
        return _balanced("({} OR {})", tests), parameters


class PositionsMatched(_Comparisons):
    """The positions of the values that the row equals, as in `"0,3,"`.

    There may be several, as under a collation that ignores case.
    """

    output_field = TextField()

    def as_sql(
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper, *args: Any, **kwargs: Any
    ) -> Any:
        tests, parameters = self._compile(compiler)
        marks = [f"CASE WHEN {test} THEN '{n},' ELSE '' END" for n, test in enumerate(tests)]
        template = "CONCAT({}, {})" if connection.vendor == "mysql" else "({} || {})"
        return _balanced(template, marks), parameters


def _balanced(template: str, parts: list[str]) -> str:
    """A chain would pass SQLite's limit of 1,000 on the depth of an expression."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return template.format(_balanced(template, parts[:half]), _balanced(template, parts[half:]))
