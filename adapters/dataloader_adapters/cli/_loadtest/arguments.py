"""The options of `dataloader loadtest`. Those left as `None` are told apart from given ones."""

import argparse
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._common.options import declare_connection

_WORDS = {"true": True, "false": False, "none": None}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        metavar="TARGET",
        nargs="?",
        help="module:factory, or the URL of a served loader (default: a built-in source)",
    )
    add = parser.add_argument_group("the load").add_argument
    add("--rate", type=_above_zero, help="requests a second (default: 1000, or a trace's times)")
    add("--duration", **_seconds(_above_zero), help="of each run (default: 10, or a whole trace)")
    add("--warmup", **_seconds(), default=0, help="of unmeasured load first (default: 0)")
    add("--grace", **_seconds(), default=5, help="to wait for the last answers (default: 5)")
    add(
        "--max-in-flight",
        metavar="N",
        type=_count,
        default=100_000,
        help="drop a request when this many are waiting (default: %(default)s)",
    )
    add("--find-max", action="store_true", help="search for the highest rate that holds --max-p99")
    add(
        "--sweep",
        metavar="OPTION=A,B",
        type=_sweep,
        action="append",
        default=[],
        help="compare these values of a keyword of the factory; may be repeated",
    )
    add("--repeat", metavar="N", type=_count, help="runs of each setting (default: 3 in a sweep)")

    add = parser.add_argument_group("the workload").add_argument
    add("--population", metavar="N", type=_count, help="draw from 1 to N (default: 1000000)")
    add("--distribution", choices=["zipf", "uniform"], type=str.lower, help="default: zipf")
    add("--zipf", metavar="EXPONENT", type=_zero_or_more, help="the skew (default: 1)")
    add("--items-per-request", metavar="N", type=_count, default=1, help="default: 1")
    add("--invalidations", metavar="SHARE", type=_share, default=0, help="of requests (default: 0)")
    add("--seed", metavar="N", type=int, default=0, help="default: 0")
    add("--items", metavar="FILE", help="your items or a timed trace: lines, CSV or JSON Lines")
    add("--column", metavar="NAME", help="the column of FILE that holds the items")
    add("--item-type", choices=["int", "str"], help="default: int if all of a text FILE is")

    add = parser.add_argument_group("the built-in source").add_argument
    add("--latency", **_seconds(), help="of each call (default: 0.005)")
    add("--capacity", metavar="N", type=_count, help="calls served at once (default: 16)")
    add("--failure-rate", metavar="SHARE", type=_share, help="of calls (default: 0)")

    add = parser.add_argument_group("the report").add_argument
    add("--json", metavar="FILE", help="write the figures here; - for standard output")
    add("--html", metavar="FILE", help="write a page with plots here (needs the plots extra)")
    add("--max-p99", **_seconds(), help="exit 1 if the p99 is higher, as in 0.05 or 50ms")
    add("--max-error-rate", metavar="SHARE", type=_share, help="exit 1 if more requests fail")
    declare_connection(parser)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _above_zero(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise argparse.ArgumentTypeError("expected a plain number above zero")
    return float(text)


def _zero_or_more(text: str) -> float:
    if not 0 <= _number(text) < math.inf:
        raise argparse.ArgumentTypeError("expected a plain number, zero or more")
    return float(text)


def _count(text: str) -> int:
    if not (_number(text) >= 1 and _number(text).is_integer()):
        raise argparse.ArgumentTypeError("expected a whole number above zero")
    return int(float(text))


def _share(text: str) -> float:
    share = _number(text[:-1]) / 100 if text.endswith("%") else _number(text)
    if not 0 <= share <= 1:
        raise argparse.ArgumentTypeError("expected a share from 0 to 1, such as 0.01 or 1%")
    return share


def _seconds(check: Callable[[str], float] = _zero_or_more) -> dict[str, Any]:
    def parse(text: str) -> float:
        try:  # the report shows milliseconds, so people write them
            return check(text[:-2]) / 1000 if text.endswith("ms") else check(text.removesuffix("s"))
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentTypeError(f"{error}, in seconds, or as in 50ms") from None

    return {"metavar": "SECONDS", "type": parse}


def _sweep(text: str) -> tuple[str, list[tuple[str, object]]]:
    """The option's name, and each value as it is shown and as it is passed."""
    name, _, listed = text.partition("=")
    name = name.strip().replace("-", "_")
    values = [value.strip() for value in listed.split(",")]
    if not (name.isidentifier() and all(values)):
        raise argparse.ArgumentTypeError("expected an option and values, as in max_batch_size=1,64")
    return name, [(_shown(value), _value(value)) for value in values]


def _shown(text: str) -> str:
    """A URL, such as a store's, goes into reports without its password and query."""
    return re.sub(r"://(?:.*@)?([^?]*).*", r"://\1", text, flags=re.DOTALL)


def _value(text: str) -> object:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)
