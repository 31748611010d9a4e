"""A command's link to a TensorBoard, with its failures worded for the terminal."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from dataloader import DataLoaderError

from ..._text import counted
from ...tensorboard._errors import Silent
from ...tensorboard._reader import Reader
from ...tensorboard._transport import Sending
from .errors import CommandError, UsageError
from .options import merge_repeated


@asynccontextmanager
async def connect(
    url: str, headers: Sequence[tuple[str, str]], sending: Sending, *, multiplex: bool | None
) -> AsyncIterator[Reader]:
    try:
        reader = Reader(url, sending, headers=merge_repeated(headers), multiplex=multiplex)
    except ValueError as error:
        raise UsageError(str(error)) from error
    try:
        async with reader:
            yield reader
    except Silent as error:
        times = f", {sending.attempts} times" if sending.attempts > 1 else ""
        silence = f"silent for {sending.timeout:g} s{times} (see --timeout)"
        raise CommandError(f"{error}: {silence}") from error
    except DataLoaderError as error:
        raise CommandError(str(error)) from error


def describe_requests(requests: Counter[str]) -> str:
    return " and ".join(counted(number, method) for method, number in requests.items()) or "none"
