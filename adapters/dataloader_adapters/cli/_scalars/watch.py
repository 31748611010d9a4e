"""`dataloader scalars URL --watch SECONDS`: keep a view of the chosen series current."""

import asyncio
import time
from argparse import Namespace
from collections.abc import Callable, Coroutine
from typing import Any

from dataloader import State, View

from ...tensorboard import Point, Series, TensorBoardError
from ...tensorboard._errors import NoSeries, Unreachable
from ...tensorboard._reader import Reader
from .picture import Picture

Display = Callable[[Picture], Coroutine[Any, Any, None]]


async def watch(reader: Reader, arguments: Namespace, display: Display) -> None:
    """Run until cancelled, or until the first round or the display fails."""
    picture = Picture()
    try:
        async with reader.scalars.watch([]) as view, asyncio.TaskGroup() as tasks:
            tasks.create_task(_follow(view, picture))
            tasks.create_task(display(picture))
            await _poll(reader, arguments, view, picture)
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
    reader: Reader, arguments: Namespace, view: View[Series, list[Point]], picture: Picture
) -> None:
    while True:
        picture.in_round = True
        try:
            await _refresh(reader, arguments, view, picture)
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
    reader: Reader, arguments: Namespace, view: View[Series, list[Point]], picture: Picture
) -> None:
    try:
        wanted = await reader.find(arguments.run, arguments.tag)
        picture.waiting_for = None
    except NoSeries as reason:
        wanted, picture.waiting_for = [], str(reason)
    if picture.updated_at is None or picture.trouble:  # A restart may have changed it.
        picture.sample_limit = await reader.sample_limit()
    picture.current.intersection_update(wanted)
    view.set_items(wanted)
    # The new series are still queued, so they share the requests of the old ones.
    await reader.scalars.refresh(wanted)


def _describe(error: Exception) -> str:
    return f"the server {'is away' if isinstance(error, Unreachable) else 'failed'}: {error}"
