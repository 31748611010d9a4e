"""A command's link to a TensorBoard: it counts requests, and words failures for the terminal."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from dataloader import DataLoaderError

from ...tensorboard import Series, TensorBoard
from ...tensorboard._address import Address, parse_address
from ...tensorboard._errors import Silent
from ...tensorboard._routes import Routes
from ...tensorboard._transport import Transport, open_board_session
from .errors import CommandError, NothingToShow, UsageError
from .options import merge_repeated
from .text import counted


@dataclass(frozen=True)
class Connection:
    address: Address
    board: TensorBoard
    routes: Routes
    requests: Counter[str]
    """What was sent, by HTTP method. Clear it to count from now on."""

    async def all_series(self) -> list[Series]:
        tags_by_run = await self.board.tags()
        found = [Series(run, tag) for run, tags in tags_by_run.items() for tag in tags]
        if not found:
            raise NothingToShow(
                f"{self.address} has no scalars: check its --logdir, or wait until it has loaded"
            )
        return found

    def describe_requests(self) -> str:
        counts = [counted(number, method) for method, number in self.requests.items()]
        return " and ".join(counts) or "none"


@asynccontextmanager
async def connect(
    url: str, headers: Sequence[tuple[str, str]], timeout: float, *, multiplex: bool | None
) -> AsyncIterator[Connection]:
    requests: Counter[str] = Counter()

    async def count(_: object, __: object, request: aiohttp.TraceRequestStartParams) -> None:
        requests[request.method] += 1

    trace = aiohttp.TraceConfig()
    trace.on_request_start.append(count)
    merged = merge_repeated(headers)
    async with open_board_session(timeout, [trace]) as session:
        try:
            address = parse_address(url)
            board = TensorBoard(url, headers=merged, session=session, multiplex=multiplex)
        except ValueError as error:
            raise UsageError(str(error)) from error
        routes = Routes(Transport(address, merged, session))
        try:
            async with board:
                yield Connection(address, board, routes, requests)
        except Silent as error:
            raise CommandError(f"{error}: silent for {timeout:g} s (see --timeout)") from error
        except DataLoaderError as error:
            raise CommandError(str(error)) from error
