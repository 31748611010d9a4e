"""The options of `dataloader store`."""

import argparse

from .._common.options import seconds_above_zero


def declare(parser: argparse.ArgumentParser) -> None:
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
            type=seconds_above_zero,
            default=30.0,
            help="give up on a store that takes this long over one step (default: %(default)g)",
        )
