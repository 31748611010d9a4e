"""The options of `dataloader scalars`."""

import argparse
import re
import warnings

from .._common.options import URL_HELP, board_url, declare_connection, seconds_above_zero


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", type=board_url, help=URL_HELP)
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
        choices=["table", "csv", "tsv", "json", "jsonl"],
        type=str.lower,
        help="default: the one that FILE ends in, else table",
    )
    parser.add_argument(
        "--raw-names",
        action="store_true",
        help="in CSV and TSV, put no ' before a name that a spreadsheet would run as a formula",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="-", help="write here, not to standard output"
    )
    parser.add_argument(
        "--watch",
        metavar="SECONDS",
        type=seconds_above_zero,
        help="keep the table or FILE current until Ctrl-C, resting this long between rounds",
    )
    parser.add_argument(
        "--no-multiplex", action="store_true", help="one GET for each series, and no POST"
    )
    declare_connection(parser)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(text)
    except (re.error, OverflowError) as error:
        hint = "; for any text write .* and not *" if text.startswith("*") else ""
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a valid regular expression: {error}{hint}"
        ) from None
