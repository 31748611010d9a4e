"""The commands. Each has a folder, with its options in `arguments` and its `run` in `command`."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from ._common.errors import UsageError
from ._common.output import STANDARD_OUTPUT, open_output
from ._demo import arguments as demo
from ._loadtest import arguments as loadtest
from ._scalars import arguments as scalars
from ._store import arguments as store


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse quotes a wrong choice, and a misplaced URL may hold a token.
        message = re.sub(r"(invalid choice): '.*[?@].*'( \(choose from)", r"\1\2", message)
        raise UsageError(f"{message} (see {self.prog} --help)")

    def print_help(self, file: object = None) -> None:
        with open_output(STANDARD_OUTPUT) as stream:
            stream.write(self.format_help())


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        # Imported only now, so that --help and a typo do not wait for the engine.
        from ._common.version import describe_version

        with open_output(STANDARD_OUTPUT) as stream:
            print(describe_version(), file=stream)
        parser.exit()


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="dataloader", description="Load many things in few requests.")
    parser.add_argument(
        "--version", action=_ShowVersion, nargs=0, help="show the version and the core in use"
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, declare_options in [
        ("demo", "show what batching and caching save, in requests and time", demo.declare),
        ("scalars", "show or export the scalar series of a TensorBoard", scalars.declare),
        ("store", "list, copy, move or remove the caches in a shared store", store.declare),
        ("loadtest", "measure what a loader holds under a steady load", loadtest.declare),
    ]:
        declare_options(commands.add_parser(name, help=summary, description=summary))

    arguments, extras = parser.parse_known_args(argv)
    if extras and extras[0].startswith("--"):
        parser.error(f"unknown option {extras[0].partition('=')[0]}")
    if extras:
        # Not shown: the usual cause is a header, with its token, that lacks quotes.
        parser.error("unexpected argument; put quotes around a value that holds spaces")
    return arguments
