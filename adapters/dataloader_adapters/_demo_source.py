"""A small loopback server that speaks TensorBoard's scalar routes, with made-up training curves."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler

_TAGS = ("train/loss", "train/accuracy", "eval/loss", "eval/accuracy")
_FIRST_WALL_TIME = 1_700_000_000.0

_Point = tuple[float, int, float]


class DemoSource:
    """Serves at `url` inside `async with`, on the running loop.

    `latency` (seconds added to each request) and `curves` (run, then tag) may be changed while it
    runs. `requests` counts what arrived, by HTTP method.
    """

    url: str

    def __init__(self, *, runs: int = 60, points: int = 50, latency: float = 0.02) -> None:
        self.latency = latency
        self.requests: Counter[str] = Counter()
        names = [f"run-{number:02}" for number in range(runs)]
        self.curves: dict[str, dict[str, list[_Point]]] = {
            run: {tag: [] for tag in _TAGS} for run in names
        }
        self._training = [
            (self.curves[run][tag], _training(run, tag, points)) for run in names for tag in _TAGS
        ]
        for _ in range(points):
            self.advance()

    def advance(self) -> None:
        """Log one more step of each made-up curve."""
        for curve, points in self._training:
            curve.append(next(points))

    async def __aenter__(self) -> Self:
        app = web.Application(middlewares=[self._count_and_delay])
        app.router.add_get("/data/plugin/scalars/tags", self._tags)
        app.router.add_get("/data/plugin/scalars/scalars", self._one_run)
        app.router.add_post("/data/plugin/scalars/scalars_multirun", self._many_runs)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _count_and_delay(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.requests[request.method] += 1
        await asyncio.sleep(self.latency)
        return await handler(request)

    async def _tags(self, request: web.Request) -> web.Response:
        return web.json_response(
            {run: {tag: {} for tag in tags} for run, tags in self.curves.items()}
        )

    async def _one_run(self, request: web.Request) -> web.Response:
        run, tag = request.query.get("run"), request.query.get("tag")
        if run is None or tag is None:
            raise web.HTTPBadRequest(text="Give a run and a tag")
        if tag not in self.curves.get(run, ()):
            raise web.HTTPNotFound(text="Not found: No scalar data")
        return web.json_response(self.curves[run][tag])

    async def _many_runs(self, request: web.Request) -> web.Response:
        form = await request.post()
        tags = form.getall("tag", [])
        if len(tags) != 1:
            raise web.HTTPBadRequest(text="Give exactly one tag")
        tag, runs = str(tags[0]), map(str, form.getall("runs", []))
        return web.json_response(
            {run: self.curves[run][tag] for run in runs if tag in self.curves.get(run, ())}
        )


def _training(run: str, tag: str, steps_to_converge: int) -> Iterator[_Point]:
    chance = random.Random(f"{run} {tag}")
    rate = chance.uniform(2, 6)
    for step in count():
        error = math.exp(-rate * step / steps_to_converge) * chance.uniform(0.85, 1)
        value = 1 - error if tag.endswith("accuracy") else 2.5 * error
        yield _FIRST_WALL_TIME + step, step, value
