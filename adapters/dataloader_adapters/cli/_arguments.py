"""The commands and their options. Command `name` is run by `run(arguments)` in module `_name`."""

import argparse
import math
import os
import re
import warnings
from collections.abc import Sequence
from typing import NoReturn

from ._errors import UsageError
from ._loadtest_arguments import declare_loadtest
from ._output import STANDARD_OUTPUT, open_output

_URL_HELP = "a running TensorBoard, as shown in the browser"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse quotes a wrong choice, and a misplaced URL may hold a token.
        message = re.sub(r"(invalid choice): '.*[?@].*'( \(choose from)", r"\1\2", message)
        raise UsageError(f"{message} (see {self.prog} --help)")

    def print_help(self, file: object = None) -> None:
        with open_output(STANDARD_OUTPUT) as stream:
            stream.write(self.format_help())


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="dataloader", description="Load many things in few requests.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, declare_options in [
        ("demo", "show what batching and caching save, in requests and time", _declare_demo),
        ("scalars", "show or export the scalar series of a TensorBoard", _declare_scalars),
        ("store", "list, copy, move or remove the caches in a shared store", _declare_store),
        ("loadtest", "measure what a loader holds under a steady load", _declare_loadtest),
    ]:
        declare_options(commands.add_parser(name, help=summary, description=summary))

    arguments, extras = parser.parse_known_args(argv)
    if extras and extras[0].startswith("--"):
        parser.error(f"unknown option {extras[0].partition('=')[0]}")
    if extras:
        # Not shown: the usual cause is a header, with its token, that lacks quotes.
        parser.error("unexpected argument; put quotes around a value that holds spaces")
    return arguments


def _declare_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "url", metavar="URL", type=_url, nargs="?", help=f"{_URL_HELP} (default: a built-in source)"
    )
    _declare_connection(parser)


def _declare_scalars(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", type=_url, help=_URL_HELP)
    for noun in ("run", "tag"):
        parser.add_argument(
            f"--{noun}",
            metavar="REGEX",
            type=_pattern,
            action="append",
            default=[],
            help=f"only {noun}s with a match anywhere in their name; repeat it to add more",
        )
    parser.add_argument(
        "--format",
        choices=["table", "csv", "json"],
        type=str.lower,
        help="default: csv or json if FILE ends so, else table",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="-", help="write here, not to standard output"
    )
    parser.add_argument(
        "--watch",
        metavar="SECONDS",
        type=_seconds,
        help="keep the table or FILE current until Ctrl-C, resting this long between rounds",
    )
    parser.add_argument(
        "--no-multiplex", action="store_true", help="one GET for each series, and no POST"
    )
    _declare_connection(parser)


def _declare_store(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    for name, summary in [
        ("ls", "list caches, with their entries and bytes"),
        ("cp", "copy caches, within a store or to another"),
        ("mv", "move or rename caches"),
        ("rm", "remove caches, and have running loaders forget them"),
    ]:
        action = actions.add_parser(name, help=summary, description=summary)
        has_destination = name in ("cp", "mv")
        action.add_argument(
            "url",
            metavar="SOURCE" if has_destination else "URL",
            help="a store, such as sqlite:///cache.db; add #NAME for just one of its caches",
        )
        if has_destination:
            action.add_argument(
                "destination", metavar="DESTINATION", help="a store; add #NAME for a new name"
            )
            action.add_argument(
                "--overwrite", action="store_true", help="replace a cache that is already there"
            )
        if name == "rm":
            action.add_argument("-y", "--yes", action="store_true", help="do not ask first")
        action.add_argument(
            "--timeout",
            metavar="SECONDS",
            type=_seconds,
            default=30.0,
            help="give up on a store that takes this long over one step (default: %(default)g)",
        )


def _declare_loadtest(parser: argparse.ArgumentParser) -> None:
    declare_loadtest(parser)
    _declare_connection(parser)


def _declare_connection(parser: argparse.ArgumentParser) -> None:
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
        type=_seconds,
        default=20.0,
        help="give up on a server that is silent this long (default: %(default)g)",
    )


def _url(text: str) -> str:
    # Without a scheme, `runs/first` would be looked up as the host `runs`.
    if os.path.exists(text):
        raise argparse.ArgumentTypeError(
            f"'{text}' is a file or folder: serve the logs with tensorboard --logdir and give"
            " the URL that it prints, or put http:// before a host's name"
        )
    return text


def _pattern(text: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(text)
    except (re.error, OverflowError) as error:
        hint = "; for any text write .* and not *" if text.startswith("*") else ""
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a valid regular expression: {error}{hint}"
        ) from None


def _header(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition(":"))
    if not (name and value):
        raise argparse.ArgumentTypeError("expected 'Name: value', with the colon and in quotes")
    return name, value


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError("expected a number of seconds above zero")
    return seconds
