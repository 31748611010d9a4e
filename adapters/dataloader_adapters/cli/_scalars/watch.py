"""`dataloader scalars URL --watch SECONDS`: keep a view of the chosen series current."""

import asyncio
import time
from argparse import Namespace
from collections.abc import Callable, Coroutine
from typing import Any

from dataloader import State, View

from ...tensorboard import Point, Series, TensorBoardError
from ...tensorboard._errors import Unreachable
from .._common.connection import Connection
from .._common.errors import NothingToShow
from .choice import select
from .picture import Picture

Display = Callable[[Picture], Coroutine[Any, Any, None]]


async def watch(connection: Connection, arguments: Namespace, display: Display) -> None:
    """Run until cancelled, or until the first round or the display fails."""
    picture = Picture()
    try:
        async with connection.board.scalars.watch([]) as view, asyncio.TaskGroup() as tasks:
            tasks.create_task(_follow(view, picture))
            tasks.create_task(display(picture))
            await _poll(connection, arguments, view, picture)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


async def _follow(view: View[Series, list[Point]], picture: Picture) -> None:
    async for update in view:
        if update.error is not None:
            # Said now: the round's other requests may each wait for their timeout.
            if picture.updated_at is not None:
                picture.trouble = _describe(update.error)
        elif update.state is State.LOADED and update.value is not None:
            picture.put(update.item, update.value)
        elif update.state is State.MISSING:
            picture.current.discard(update.item)
        picture.changed.set()


async def _poll(
    connection: Connection, arguments: Namespace, view: View[Series, list[Point]], picture: Picture
) -> None:
    while True:
        picture.in_round = True
        try:
            await _refresh(connection, arguments, view, picture)
        except TensorBoardError as error:
            if picture.updated_at is None:
                raise  # More likely a wrong URL or token than a restart.
            picture.trouble = _describe(error)
        else:
            picture.trouble, picture.updated_at = None, time.strftime("%H:%M:%S")
        picture.in_round = False
        picture.changed.set()
        await asyncio.sleep(arguments.watch)


async def _refresh(
    connection: Connection, arguments: Namespace, view: View[Series, list[Point]], picture: Picture
) -> None:
    try:
        wanted = select(await connection.all_series(), arguments.run, arguments.tag)
        picture.waiting_for = None
    except NothingToShow as reason:
        wanted, picture.waiting_for = [], str(reason)
    if picture.updated_at is None or picture.trouble:  # A restart may have changed it.
        picture.sample_limit = await connection.routes.sample_limit()
    picture.current.intersection_update(wanted)
    view.set_items(wanted)
    # The new series are still queued, so they share the requests of the old ones.
    await connection.board.scalars.refresh(wanted)


def _describe(error: Exception) -> str:
    return f"the server {'is away' if isinstance(error, Unreachable) else 'failed'}: {error}"
