"""What a column's type does to a value on its way to the database."""

from typing import Any

from sqlalchemy import (
    CHAR,
    BigInteger,
    ColumnElement,
    Dialect,
    Float,
    Integer,
    Numeric,
    String,
    TypeDecorator,
    Uuid,
    bindparam,
)
from sqlalchemy.types import TypeEngine


class Layers:
    """A type taken apart: the user's decorators, outermost first, around a `base` type."""

    def __init__(self, sql_type: TypeEngine[Any], dialect: Dialect) -> None:
        self._dialect = dialect
        self.decorators: list[TypeDecorator[Any]] = []
        base = sql_type.dialect_impl(dialect)
        while isinstance(base, TypeDecorator) and not _overrides(base, "bind_processor"):
            self.decorators.append(base)
            base = base.impl_instance
        self.base = base
        self._converters = [d for d in self.decorators if _overrides(d, "process_bind_param")]
        self._base_processor = base.bind_processor(dialect)

    @property
    def converts_in_sql(self) -> bool:
        return any(_overrides(each, "bind_expression") for each in self.decorators)

    def undecorated(self, value: Any) -> Any:
        """The value as the base type receives it. A decorator may raise anything."""
        for decorator in self._converters:
            value = decorator.process_bind_param(value, self._dialect)
        return value

    def for_driver(self, value: Any) -> Any:
        return value if self._base_processor is None else self._base_processor(value)

    def parameter(self, name: str) -> ColumnElement[Any]:
        """A placeholder for an `undecorated` value."""
        parameter: ColumnElement[Any] = bindparam(name, type_=unbounded(self.base))
        for decorator in self.decorators:
            if _overrides(decorator, "bind_expression"):
                converted = decorator.bind_expression(parameter)  # type: ignore[arg-type]
                return parameter if converted is None else converted
        return parameter


def unbounded(sql_type: TypeEngine[Any]) -> TypeEngine[Any]:
    """A parameter is cast to its type, which must not round it, cut it short or overflow."""
    if isinstance(sql_type, Integer) and _is_built_in(sql_type):
        return BigInteger()
    if is_decimal(sql_type) and _is_built_in(sql_type):
        return Numeric()
    if isinstance(sql_type, CHAR) and _is_built_in(sql_type):
        return String()
    return sql_type


def is_float(sql_type: TypeEngine[Any]) -> bool:
    # In SQLAlchemy 2.0, psycopg's type for a `Float` is no subclass of it.
    return isinstance(sql_type, Float) or getattr(sql_type, "__visit_name__", "") == "float"


def is_decimal(sql_type: TypeEngine[Any]) -> bool:
    return isinstance(sql_type, Numeric) and not is_float(sql_type)


def compares_as_python_does(sql_type: TypeEngine[Any]) -> bool:
    """True if no collation, padding or conversion can make two different values equal."""
    return isinstance(sql_type, (Integer, Uuid)) and _is_built_in(sql_type)


def python_type(sql_type: TypeEngine[Any]) -> type:
    try:
        return sql_type.python_type
    except NotImplementedError:
        return object


def _is_built_in(sql_type: TypeEngine[Any]) -> bool:
    return type(sql_type).__module__.startswith("sqlalchemy.")


def _overrides(decorator: TypeDecorator[Any], method: str) -> bool:
    return getattr(type(decorator), method) is not getattr(TypeDecorator, method)
