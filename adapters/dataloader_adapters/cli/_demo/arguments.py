"""The options of `dataloader demo`."""

import argparse

from .._common.options import URL_HELP, board_url, declare_connection


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "url",
        metavar="URL",
        type=board_url,
        nargs="?",
        help=f"{URL_HELP} (default: a built-in source)",
    )
    declare_connection(parser)
