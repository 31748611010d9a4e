"""Reading a file of items, a row at a time: lines, CSV or JSON Lines."""

import csv
import json
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

_ITEM_NAMES = ("item", "items", "key", "id")
_TIME_NAMES = ("time", "timestamp")
# `id`, `User ID`, `user-id` and `userId`, but not `david` or `monkey`.
_HEADING = re.compile(
    r"(?i:([a-z_ .-]*[_ .-])?(item|key|id|[gu]uid|sku|slug|url|email|name|username|userid)s?)"
    r"|[A-Za-z]*[a-z](Item|Key|Id|ID|Name)s?"
)
_UNIT = re.compile(r"[ _]*(\(s\)|\[s\]|_s|seconds)$")
_TIME_LIKE = re.compile(r"t|ts|at|when|offset|seconds|(date)?time([ _(].*|stamp.*)?|.*[_ ]time")
_DELIMITERS = ",;\t|"
_TITLE_LINES = 10
_YEAR_5000 = 1e11

Lines = Iterator[tuple[int, str]]


class BadLine(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


class Row(NamedTuple):
    line: int
    time: float | None
    items: list[Any]
    is_text: bool
    """Whether the format leaves open if `7` is a number."""


def read_rows(text: Iterator[str], suffix: str, column: str | None) -> Iterator[Row]:
    lines = _numbered(text)
    found = next(((n, line) for n, line in lines if line.strip(f' \r\n"{_DELIMITERS}')), None)
    if found is None:
        return
    first = found[1].strip()
    lines = chain([found], lines)
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'{\s*"', first):
        yield from _json_rows(lines, column)
        return
    if declared := re.fullmatch(r"sep=(.)", first):  # a spreadsheet's note of its delimiter
        next(lines)
        yield from _table_rows(lines, found[0], declared[1], column)
        return
    delimiter = max(_DELIMITERS, key=found[1].count)
    if suffix in (".csv", ".tsv") or column is not None or _starts_a_table(first, delimiter):
        yield from _table_rows(lines, found[0] - 1, delimiter, column)
        return
    skipped = ("", first) if _HEADING.fullmatch(first) else ("",)  # joined files repeat a header
    yield from (
        Row(n, None, [line.strip()], True) for n, line in lines if line.strip() not in skipped
    )


def _starts_a_table(first: str, delimiter: str) -> bool:
    """Whether a first line shows CSV in a file whose name does not, such as a pipe."""
    cells = [cell.strip(' "') for cell in first.split(delimiter)]
    is_header = any(_HEADING.fullmatch(cell) or _name(cell) in _TIME_NAMES for cell in cells)
    return (len(cells) > 1 and is_header) or first[0] == first[-1] == '"'


def _numbered(text: Iterator[str]) -> Lines:
    for number, line in enumerate(text, 1):
        if re.search("[\0\udc80-\udcff]", line):
            raise BadLine(number, "this is not UTF-8 text: save the file as UTF-8")
        yield number, line.lstrip("\ufeff")  # files that were joined have a mark each


def _name(cell: str) -> str:
    return _UNIT.sub("", cell.strip().strip('"').lower())


def _columns(names: list[str], column: str | None, line: int) -> tuple[int, int | None]:
    """Where the items are, and the times if there are any."""
    times = [index for index, name in enumerate(names) if name in _TIME_NAMES]
    rest = [index for index, name in enumerate(names) if name and index not in times]
    if column is not None:
        items = [index for index, name in enumerate(names) if name == _name(column)]
    else:
        by_name = ([i for i in rest if names[i] == wanted] for wanted in _ITEM_NAMES)
        items = next(filter(None, by_name), rest if times or len(rest) == 1 else [])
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


def _table_rows(lines: Lines, skipped: int, delimiter: str, column: str | None) -> Iterator[Row]:
    reader = csv.reader(
        (line for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header: list[str] | None = None
    item_at, time_at = 0, None
    try:
        for raw in reader:
            line, cells = skipped + reader.line_num, [cell.strip() for cell in raw]
            if not any(cells):
                continue
            if header is None:
                header = cells
                filled = [cell for cell in cells if cell]
                if len(filled) > 1 or column is not None or _HEADING.fullmatch(filled[0]):
                    item_at, time_at = _columns([_name(cell) for cell in cells], column, line)
                    continue
                item_at, header = cells.index(filled[0]), [""] * len(cells)
            elif cells == header:
                continue
            elif not any(header) and line <= _TITLE_LINES and _name(cells[0]) in _ITEM_NAMES:
                raise BadLine(line, "this seems to be the header: remove what is above it")
            cells += [""] * (len(header) - len(cells))
            unnamed = cells[len(header) :] if any(header) else cells[item_at + 1 :]
            if any(unnamed):
                raise BadLine(line, "more columns than in the first row, which must be the header")
            if not cells[item_at]:
                raise BadLine(line, "the item is empty")
            time = None
            if time_at is not None:
                cell = cells[time_at]
                time = _seconds(cell.replace(",", ".") if delimiter == ";" else cell, line)
            yield Row(line, time, [cells[item_at]], True)
    except csv.Error as error:
        raise BadLine(skipped + reader.line_num, f"not valid CSV: {error}") from None


def _json_rows(lines: Lines, column: str | None) -> Iterator[Row]:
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
            time = None if time_at is None else _seconds(values[time_at], line)
            items = [values[item_at]]
            if names[item_at] == "items" and isinstance(values[item_at], list):
                items = values[item_at]
        if not items or None in items:
            raise BadLine(line, "the item is empty")
        yield Row(line, time, [_frozen(item) for item in items], False)


def _frozen(item: Any) -> Any:
    return tuple(map(_frozen, item)) if isinstance(item, list) else item


def _seconds(value: Any, line: int) -> float:
    text = str(value).strip()
    try:
        seconds = float(text)
    except ValueError:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            seconds = math.nan
        else:
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.isfinite(seconds):
        raise BadLine(line, f"the time {text[:40]!r} is neither seconds nor an ISO 8601 date")
    if seconds > _YEAR_5000:
        raise BadLine(line, f"the time {text[:40]} seems to be in milliseconds: give seconds")
    return seconds
