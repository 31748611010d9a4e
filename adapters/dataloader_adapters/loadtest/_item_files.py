"""Reading a file of items, a row at a time.

A file is JSON Lines or a table, and a list of lines is a table of one column. A table's header is
a row near its top that names a column we know, and whatever is above that is a title.
"""

import csv
import json
import re
from collections.abc import Iterator
from itertools import dropwhile, islice, tee, zip_longest
from typing import Any, NamedTuple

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
_NUMBER_OR_DATE = re.compile(r"-?\d[\d\WTZ]*")
_DELIMITERS = ",;\t|"
_BLANK = re.compile(rf'[\s"{_DELIMITERS}]*')
_TITLE_LINES = 10

Line = tuple[int, str]


class BadLine(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


class Row(NamedTuple):
    line: int
    time: str | None
    items: list[Any]
    is_text: bool
    """Whether the format leaves open if `7` is a number."""


def read_rows(text: Iterator[str], suffix: str, column: str | None) -> Iterator[Row]:
    ahead, lines = tee(_numbered(text))
    top = list(islice((line for line in ahead if not _BLANK.fullmatch(line[1])), _TITLE_LINES))
    first = top[0][1].strip() if top else ""
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'{\s*"', first):
        return _json_rows(lines, column)
    declared = re.fullmatch(r"sep=(.)", first)  # a spreadsheet's note of its delimiter
    if not (top := top[1:] if declared else top):
        return iter(())
    is_csv = bool(declared or column or suffix in (".csv", ".tsv") or first[0] == first[-1] == '"')
    header = _find_header(top, column, is_csv)
    start, start_text = header or top[0]
    lines = dropwhile(lambda line: line[0] < start, lines)
    if not is_csv and (header is None or len(_split(start_text)) == 1):
        return _table_rows(((n, [line.strip()]) for n, line in lines), bool(header), column)
    delimiter = declared[1] if declared else _delimiter(start_text)
    rows = _table_rows(_csv_cells(lines, start, delimiter), bool(header), column)
    return map(_with_decimal_point, rows) if delimiter == ";" else rows


def _numbered(text: Iterator[str]) -> Iterator[Line]:
    for number, line in enumerate(text, 1):
        if re.search("[\0\udc80-\udcff]", line):
            raise BadLine(number, "this is not UTF-8 text: save the file as UTF-8")
        yield number, line.lstrip("\ufeff")  # files that were joined have a mark each


def _delimiter(line: str) -> str:
    return max(_DELIMITERS, key=line.count)


def _split(line: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split(_delimiter(line))]


def _name(cell: str) -> str:
    return _UNIT.sub("", cell.strip().strip('"').lower())


def _find_header(top: list[Line], column: str | None, is_csv: bool) -> Line | None:
    """`key` or `my name` may also be an item or a title, so a heading over a number is surest."""
    wanted = _ITEM_NAMES if column is None else (_name(column),)
    likely = None
    for line, following in zip_longest(top, top[1:], fillvalue=(0, "")):
        cells, below = _split(line[1]), _split(following[1])
        names_items = any(_name(cell) in wanted for cell in cells)
        is_over_index = is_csv and not cells[0] and below[0] != ""
        if names_items or (column is None and (is_over_index or any(map(_is_heading, cells)))):
            if (names_items and line is top[0]) or any(map(_NUMBER_OR_DATE.fullmatch, below)):
                return line
            if line is top[0] or (names_items and is_csv):
                likely = likely or line
    return likely


def _is_heading(cell: str) -> bool:
    return bool(_HEADING.fullmatch(cell)) or _name(cell) in _TIME_NAMES


def _columns(names: list[str], column: str | None, line: int) -> tuple[int, int | None]:
    """Where the items are, and the times if there are any."""
    times = [index for index, name in enumerate(names) if name in _TIME_NAMES]
    rest = [index for index, name in enumerate(names) if name and index not in times]
    if column is not None:
        items = [index for index, name in enumerate(names) if name == _name(column)]
    else:
        by_name = ([i for i in rest if names[i] == wanted] for wanted in _ITEM_NAMES)
        unindexed = [i for i in rest if names[i] not in _INDEX_NAMES]
        items = next(filter(None, by_name), unindexed or rest)
    shown = ", ".join(names)[:200]
    if len(items) != 1 or len(times) > 1:
        raise BadLine(
            line,
            f"cannot tell where the items are among '{shown}': start with a header that names"
            " one column item (and, in a trace, one time), or give column=",
        )
    for index in rest:
        if not times and index != items[0] and _TIME_LIKE.fullmatch(names[index]):
            raise BadLine(
                line, f"if '{names[index]}' holds seconds or dates, name it time; else remove it"
            )
    return items[0], times[0] if times else None


def _csv_cells(
    lines: Iterator[Line], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (line for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            yield start - 1 + reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise BadLine(start - 1 + reader.line_num, f"not valid CSV: {error}") from None


def _table_rows(
    table: Iterator[tuple[int, list[str]]], has_header: bool, column: str | None
) -> Iterator[Row]:
    line, first = next(table)
    header = first if has_header or column or sum(map(bool, first)) > 1 else None
    if header is None:
        item_at, time_at = first.index(max(first)), None
        yield Row(line, None, [first[item_at]], True)
    else:
        item_at, time_at = _columns([_name(cell) for cell in header], column, line)
    width = len(header) if header else item_at + 1
    for line, cells in table:
        if not any(cells) or cells == header:  # joined files repeat a header
            continue
        cells += [""] * (width - len(cells))
        if any(cells[width:]):
            raise BadLine(line, "more columns than in the first row, which must be the header")
        if not cells[item_at]:
            raise BadLine(line, "the item is empty")
        yield Row(line, None if time_at is None else cells[time_at], [cells[item_at]], True)


def _with_decimal_point(row: Row) -> Row:
    """Where semicolons part the cells, the comma is the decimal mark."""
    return row._replace(time=row.time and re.sub(r"(?<=\d),(?=\d+$)", ".", row.time))


def _json_rows(lines: Iterator[Line], column: str | None) -> Iterator[Row]:
    for line, text in lines:
        if not text.strip():
            continue
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            raise BadLine(line, "not valid JSON: each line must be one whole value") from None
        time, items = None, [value]
        if isinstance(value, list):
            raise BadLine(
                line, 'write a list as {"items": [...]}, or as {"item": [...]} for one tuple'
            )
        if isinstance(value, dict):
            names, values = [_name(name) for name in value], list(value.values())
            item_at, time_at = _columns(names, column, line)
            time = None if time_at is None else str(values[time_at])
            items = [values[item_at]]
            if names[item_at] == "items" and isinstance(values[item_at], list):
                items = values[item_at]
        if not items or any(item is None or item != item for item in items):  # NaN marks a gap
            raise BadLine(line, "the item is empty")
        yield Row(line, time, [_frozen(item) for item in items], False)


def _frozen(item: Any) -> Any:
    if isinstance(item, float) and item.is_integer() and abs(item) < 2**53:
        return int(item)  # pandas makes floats of a column that ever had a gap
    return tuple(map(_frozen, item)) if isinstance(item, list) else item
