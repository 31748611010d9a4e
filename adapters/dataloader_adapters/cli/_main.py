"""Run one command, and turn however it ends into an exit status."""

import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from .._text import printable
from ._common.errors import CommandError
from ._parser import parse_arguments

# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv` (by default the process's own) and return its exit status."""
    if sys.stderr is None:
        # Started with `2>&-`. Left as None, `print` would put the summary among the data.
        sys.stderr = io.StringIO()
    try:
        arguments = parse_arguments(argv)
        # Commands say what happened in their own words; the engine's log would repeat it.
        logging.getLogger("dataloader").addHandler(logging.NullHandler())
        # Imported only now, so that --help and a typo wait for neither aiohttp nor rich.
        import_module(f"._{arguments.command}.command", __package__).run(arguments)
    except CommandError as error:
        print(f"dataloader: {printable(str(error))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    return 0
