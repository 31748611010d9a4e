"""One browser tab: its choices set a view's items, and the view's updates go down its socket.

Names travel as JSON values, never as keys, so that `__proto__` is a name like any other.
"""

import asyncio
import json
import math
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from dataloader import State, View
from dataloader_adapters.tensorboard import Series

from .upstream import Curve, Screen, Upstream


async def serve_tab(socket: web.WebSocketResponse, upstream: Upstream) -> None:
    with upstream.screen() as screen:
        async with upstream.curves.watch([]) as view, asyncio.TaskGroup() as tasks:
            senders = [
                tasks.create_task(send_series(socket, upstream, view)),
                tasks.create_task(send_status(socket, upstream, screen)),
            ]
            async for message in socket:
                match parse(message.data) if message.type is WSMsgType.TEXT else None:
                    case {"type": "refresh"}:
                        upstream.request_refresh(multiplex=screen.multiplex)
                    case {
                        "type": "show",
                        "runs": list(runs),
                        "tags": list(tags),
                        "multiplex": bool(multiplex),
                    } if all(isinstance(name, str) for name in runs + tags):
                        series = listed(upstream.tags or {}, set(runs), set(tags))
                        upstream.show(screen, series, multiplex)
                        view.set_items(series)
                    case _:
                        await socket.close(
                            code=WSCloseCode.UNSUPPORTED_DATA,
                            message=b"expected a show or refresh message",
                        )
            for sender in senders:
                sender.cancel()


def parse(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def listed(tags_by_run: dict[str, list[str]], runs: set[str], tags: set[str]) -> list[Series]:
    """The chosen series that exist, tag by tag, so that charts fill in from the top."""
    chosen = [
        Series(run, tag)
        for run, own_tags in tags_by_run.items()
        if run in runs
        for tag in own_tags
        if tag in tags
    ]
    return sorted(chosen, key=lambda series: series.tag)


async def send_series(
    socket: web.WebSocketResponse, upstream: Upstream, view: View[Series, Curve]
) -> None:
    # A slow tab holds up only this loop, and the view keeps just the latest update of each series.
    with suppress(ConnectionError):
        async for update in view:
            points = update.value.points if update.value else []
            error = upstream.failures.get(update.item) if update.state is State.LOADED else None
            error = update.error or error
            message = {
                "type": "series",
                "run": update.item.run,
                "tag": update.item.tag,
                "state": update.state.name,
                "points": [[point.step, for_json(point.value)] for point in points],
                "fetchedAt": update.value and update.value.fetched_at,
                "error": error and str(error),
            }
            await socket.send_json(message)


def for_json(value: float) -> float | str:
    """JSON has no NaN or Infinity. JavaScript's `Number` reads them back from these strings."""
    return value if math.isfinite(value) else json.dumps(value)


async def send_status(socket: web.WebSocketResponse, upstream: Upstream, screen: Screen) -> None:
    sent_tags = None
    with suppress(ConnectionError):
        while True:
            await screen.outdated.wait()
            screen.outdated.clear()
            if upstream.tags is not None and upstream.tags is not sent_tags:
                sent_tags = upstream.tags
                runs = [
                    {"name": run, "colour": upstream.colours[run], "tags": tags}
                    for run, tags in sent_tags.items()
                ]
                await socket.send_json({"type": "runs", "runs": runs})
            status = {
                "type": "status",
                "gets": upstream.requests["GET"],
                "posts": upstream.requests["POST"],
                "refreshing": upstream.refreshing,
                "fellBack": screen.multiplex and not upstream.can_batch,
                "error": upstream.error,
            }
            await socket.send_json(status)
