"""Reading a file of items: JSON Lines, or a table. A list of lines is a table of one column."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise, tee
from typing import Any

_ITEM_NAMES = ("item", "items", "key", "id")
_TIME_NAMES = ("time", "timestamp")
_INDEX_NAMES = ("index", "unnamed: 0")  # the row numbers that pandas saves
# `id`, `User ID`, `user-id` and `userId`, but not `david` or `monkey`.
_HEADING = re.compile(
    r"(?i:([a-z_ .-]*[_ .-])?(item|key|id|[gu]uid|sku|slug|url|email|name|username|userid)s?)"
    r"|[A-Za-z]*[a-z](Item|Key|Id|ID|Name)s?"
)
_UNIT = re.compile(r"[ _]*(\(s\)|\[s\]|_s|seconds)$")
_TIME_LIKE = re.compile(r"t|ts|at|when|offset|seconds|(date)?time([ _(].*|stamp.*)?|.*[_ ]time")
_NUMBER = re.compile(r"-?\d[\d\W]*")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_CSV_SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"
_BLANK = re.compile(rf'[\s"{_DELIMITERS}]*')
_TOP = 11  # lines: nine of title, the header and a row

Row = tuple[str | None, list[Any]]
"""A request's time, if it has one, and its items. `None` stands for an empty item."""


class ItemFile:
    """A fault is a `ValueError`, and `line` is then the line that has it."""

    def __init__(self, text: Iterator[str], suffix: str, column: str | None) -> None:
        self.line = 0
        self._suffix, self._column = suffix, None if column is None else _name(column)
        # Files that were joined have a byte-order mark each.
        self._lines, ahead = tee(enumerate((line.lstrip("\ufeff") for line in text), 1))
        self._top = list(islice((each for each in ahead if not _BLANK.fullmatch(each[1])), _TOP))
        self._first = self._top[0][1].strip() if self._top else ""
        self.is_json = suffix in _JSON_SUFFIXES or bool(re.match(r'{\s*"', self._first))

    def rows(self) -> Iterator[Row]:
        if self.is_json:
            return (_json_row(line, self._column) for line in self._from(1) if line.strip())
        declared = re.fullmatch(r"sep=(.)", self._first)  # a spreadsheet's note of its delimiter
        if not (top := self._top[1:] if declared else self._top):
            return iter(())
        is_quoted = self._first[0] == self._first[-1] == '"'
        is_csv = any([declared, is_quoted, self._column is not None, self._suffix in _CSV_SUFFIXES])
        marks = [declared[1] if declared else max(_DELIMITERS, key=line.count) for _, line in top]
        cells = [line.split(mark) for (_, line), mark in zip(top, marks, strict=True)]
        at = _end_of_title(cells, is_csv, self._column)
        lines = self._from(top[at][0])
        if not (is_csv or (len(cells[at]) > 1 and _is_heading(cells[at]))):
            return self._table(([line] for line in lines), "", has_index=False)
        table = csv.reader(lines, delimiter=marks[at], skipinitialspace=True, strict=True)
        # pandas leaves the cell above its index empty.
        has_index = not _bare(cells[at][0]) and any(_bare(row[0]) for row in cells[at + 1 :])
        return self._table(table, marks[at], has_index=has_index)

    def _table(self, table: Iterator[list[str]], mark: str, *, has_index: bool) -> Iterator[Row]:
        rows: Iterator[list[str]] = filter(any, ([cell.strip() for cell in row] for row in table))
        header = next(rows, [""])
        width = has_index + sum(map(bool, header))
        if self._column is not None or _is_heading(header) or width > 1:
            item_at, time_at = _columns(header, self._column)
        else:
            item_at, time_at = header.index(max(header)), None
            rows, header = chain([header], rows), [""] * (item_at + 1)
        for cells in rows:
            if cells == header:  # joined files repeat it
                continue
            cells += [""] * (len(header) - len(cells))
            if any(cells[len(header) :]):
                raise ValueError("more columns than in the first row, which must be the header")
            time = None if time_at is None else cells[time_at]
            if time and mark == ";":  # then the comma is the decimal mark
                time = re.sub(r",(?=\d)", ".", time)
            yield time, [cells[item_at] or None]

    def _from(self, start: int) -> Iterator[str]:
        for number, text in self._lines:
            self.line = number
            if re.search("[\0\udc80-\udcff]", text):
                raise ValueError("this is not UTF-8 text: save the file as UTF-8")
            if number >= start:
                yield text


def _bare(cell: str) -> str:
    return cell.strip().strip('"')


def _name(cell: str) -> str:
    return _UNIT.sub("", _bare(cell).lower())


def _is_heading(cells: list[str]) -> bool:
    return any(_HEADING.fullmatch(_bare(cell)) or _name(cell) in _TIME_NAMES for cell in cells)


def _holds_a_number_or_time(heading: str, cell: str) -> bool:
    find = _NUMBER.search if _name(heading) in _TIME_NAMES else _NUMBER.fullmatch
    return bool(find(_bare(cell)))


def _end_of_title(top: list[list[str]], is_csv: bool, column: str | None) -> int:
    """`change email` may be an item, so a heading below the first line needs evidence."""
    wanted, is_first = _ITEM_NAMES if column is None else (column,), True
    for at, (cells, below) in enumerate(pairwise(top)):
        names_items = any(_name(cell) in wanted for cell in cells)
        if names_items or (column is None and _is_heading(cells)):
            is_over_numbers = any(map(_holds_a_number_or_time, cells, below))
            if is_over_numbers or (names_items and is_first and (is_csv or at == 0)):
                return at
            is_first = False
    return 0


def _columns(header: list[str], column: str | None) -> tuple[int, int | None]:
    """Where the items are, and the times if there are any."""
    names = [_name(cell) for cell in header]
    times = [at for at, name in enumerate(names) if name in _TIME_NAMES]
    others = set(names) - {"", *_TIME_NAMES, *_INDEX_NAMES}
    preferred = [*({name} for name in _ITEM_NAMES), others, _INDEX_NAMES]
    choices = preferred if column is None else [{column}]
    matches = ([at for at, name in enumerate(names) if name in choice] for choice in choices)
    items: list[int] = next(filter(None, matches), [])
    if len(items) != 1 or len(times) > 1:
        raise ValueError(
            f"cannot tell where the items are among '{', '.join(names)[:200]}': start with a header"
            " that names one column item (and, in a trace, one time), or give column="
        )
    if not times and (unsure := sorted(filter(_TIME_LIKE.fullmatch, others - {names[items[0]]}))):
        raise ValueError(f"if '{unsure[0]}' holds seconds or dates, name it time; else remove it")
    return items[0], times[0] if times else None


def _json_row(text: str, column: str | None) -> Row:
    try:
        value = json.loads(text, parse_constant=lambda _: None)  # NaN marks a gap
    except (ValueError, RecursionError):
        raise ValueError("not valid JSON: each line must be one whole value") from None
    if isinstance(value, list):
        raise ValueError('write a list as {"items": [...]}, or as {"item": [...]} for one tuple')
    if not isinstance(value, dict):
        return None, [_frozen(value)]
    names, values = list(value), list(value.values())
    item_at, time_at = _columns(names, column)
    is_many = _name(names[item_at]) == "items" and isinstance(values[item_at], list)
    items = values[item_at] if is_many else [values[item_at]]
    return None if time_at is None else str(values[time_at]), [_frozen(item) for item in items]


def _frozen(item: Any) -> Any:
    if isinstance(item, float) and item.is_integer() and abs(item) < 2**53:
        return int(item)  # pandas makes floats of a column that ever had a gap
    return tuple(map(_frozen, item)) if isinstance(item, list) else item
