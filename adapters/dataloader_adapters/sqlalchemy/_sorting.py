"""An order taken apart, so that it can be reversed, and "after this row" written as a condition."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Dialect,
    Double,
    Enum,
    Label,
    UnaryExpression,
    and_,
    bindparam,
    cast,
    false,
    or_,
    type_coerce,
)
from sqlalchemy.sql import operators
from sqlalchemy.sql.expression import Grouping
from sqlalchemy.types import NullType

from dataloader_adapters._paging import SortKey
from dataloader_adapters._refusing import UNSENDABLE_TEXT
from dataloader_adapters.sqlalchemy._column_types import Layers, is_float, python_type

_NULL_IS_LARGEST = ("postgresql", "oracle")
# A driver may return any member of a family for an expression that is declared as another.
_FAMILIES = ((int, float, Decimal), (date, time, timedelta))


@dataclass(frozen=True, eq=False)
class Term:
    """One expression of an order. `nulls_last` is `None` where the database decides."""

    expression: ColumnElement[Any]
    descending: bool = False
    nulls_last: bool | None = None

    @classmethod
    def of(cls, ordering: Any) -> "Term":
        element = getattr(ordering, "__clause_element__", lambda: ordering)()
        if isinstance(element, UnaryExpression):
            if element.modifier in (operators.asc_op, operators.desc_op):
                return replace(
                    cls.of(element.element), descending=element.modifier is operators.desc_op
                )
            if element.modifier in (operators.nulls_first_op, operators.nulls_last_op):
                return replace(
                    cls.of(element.element), nulls_last=element.modifier is operators.nulls_last_op
                )
        kind = getattr(element, "__visit_name__", None)
        if isinstance(element, Label) or kind == "label_reference":
            return cls.of(element.element)
        if not isinstance(element, ColumnElement) or kind == "textual_label_reference":
            raise TypeError(
                "paged must know what it sorts by: give order_by columns or expressions, such as "
                f"Album.title.desc(), not {reprlib.repr(str(ordering))}"
            )
        return cls(element)

    def __str__(self) -> str:
        compiled = self.expression.compile()
        return f"{compiled} {compiled.params} {self.descending} {self.nulls_last}"

    def reversed(self) -> "Term":
        nulls_last = None if self.nulls_last is None else not self.nulls_last
        return Term(self.expression, not self.descending, nulls_last)

    def ordering(self) -> ColumnElement[Any]:
        ordered = self.expression.desc() if self.descending else self.expression.asc()
        if self.nulls_last is None:
            return ordered
        return ordered.nulls_last() if self.nulls_last else ordered.nulls_first()

    def stored(self, dialect: Dialect) -> ColumnElement[Any]:
        """The value as the driver has it. A type's conversions need not give it back unchanged."""
        # In parentheses, as SQLAlchemy would write `NOT flag > 0`.
        expression: ColumnElement[Any] = Grouping(self.expression)
        if dialect.name == "postgresql" and is_float(self._base(dialect)):
            expression = cast(expression, Double)  # a REAL's printed digits do not equal it
        return type_coerce(expression, NullType())

    def fits(self, value: Any, dialect: Dialect) -> bool:
        """Whether a cursor's value can be compared with this expression."""
        if isinstance(value, str):
            text = value.replace("\0", "") if dialect.name == "sqlite" else value  # it stores NUL
            if UNSENDABLE_TEXT.search(text):
                return False
        if value is None:
            return True
        if dialect.name == "sqlite":  # any column may hold any of these
            is_integer = isinstance(value, int) and -(2**63) <= value < 2**63
            return is_integer or isinstance(value, (float, str, bytes))
        base = self._base(dialect)
        if isinstance(base, Enum):
            return isinstance(value, str) and (not base.native_enum or value in base.enums)
        declared = python_type(base)
        return all(isinstance(value, kin) for kin in _FAMILIES if issubclass(declared, kin))

    def _base(self, dialect: Dialect) -> Any:
        return Layers(self.expression.type, dialect).base


def beyond(terms: Sequence[Term], sort_key: SortKey, dialect: Dialect) -> ColumnElement[bool]:
    """True for the rows that sort strictly after this key."""
    condition: ColumnElement[bool] = false()
    for term, value in reversed(list(zip(terms, sort_key, strict=True))):
        stored, nulls_last = term.stored(dialect), term.nulls_last
        if nulls_last is None:
            nulls_last = (dialect.name in _NULL_IS_LARGEST) != term.descending
        later: ColumnElement[bool]
        if value is None:
            tied: ColumnElement[bool] = stored.is_(None)
            later = false() if nulls_last else stored.is_not(None)
        else:
            parameter = bindparam(None, value, type_=NullType())
            tied, later = (
                stored == parameter,
                (stored < parameter if term.descending else stored > parameter),
            )
            if nulls_last:
                later = or_(later, stored.is_(None))
        condition = or_(later, and_(tied, condition))
    return condition
