"""The options that several commands take."""

import argparse
import math
import os
from collections.abc import Sequence

URL_HELP = "a running TensorBoard, as shown in the browser"


def declare_connection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-H",
        "--header",
        metavar="'NAME: VALUE'",
        type=_header,
        action="append",
        default=[],
        help="send this with every request; may be repeated",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=seconds_above_zero,
        default=20.0,
        help="give up on a server that is silent this long (default: %(default)g)",
    )


def board_url(text: str) -> str:
    # Without a scheme, `runs/first` would be looked up as the host `runs`.
    if os.path.exists(text):
        raise argparse.ArgumentTypeError(
            f"'{text}' is a file or folder: serve the logs with tensorboard --logdir and give"
            " the URL that it prints, or put http:// before a host's name"
        )
    return text


def seconds_above_zero(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError("expected a number of seconds above zero")
    return seconds


def _header(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition(":"))
    if not (name and value):
        raise argparse.ArgumentTypeError("expected 'Name: value', with the colon and in quotes")
    return name, value


def merge_repeated(headers: Sequence[tuple[str, str]]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for name, value in headers:
        name = name.lower()
        separator = "; " if name == "cookie" else ", "
        merged[name] = merged[name] + separator + value if name in merged else value
    return merged
