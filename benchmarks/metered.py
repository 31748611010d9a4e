"""Loading from a source that allows 10 requests a second: `python -m benchmarks.metered`.

The source runs on loopback, in a process of its own. It answers 429 to a request that would be the
eleventh in a second, and 400 to one that holds a poison item.
"""

import argparse
import asyncio
import socket
import time
from collections import Counter, defaultdict, deque

import aiohttp
from aiohttp import web

from dataloader import DataLoader, Emit, LoaderOptions, Rate, Retry, RetryAfter

from .harness import check, describe_machine, print_header, print_row, server_process

ALLOWED = 10
LATENCY = 0.02


def is_poison(item: int) -> bool:
    return item % 800 == 100


def run_source(listener: socket.socket) -> None:
    accepted: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=ALLOWED))

    async def squares(request: web.Request) -> web.Response:
        now, latest = time.monotonic(), accepted[request.match_info["account"]]
        if len(latest) == ALLOWED and now - latest[0] < 1:
            return web.Response(status=429, headers={"Retry-After": "1"})
        latest.append(now)
        items = await request.json()
        await asyncio.sleep(LATENCY)
        if any(map(is_poison, items)):
            return web.Response(status=400)
        return web.json_response([item * item for item in items])

    app = web.Application()
    app.router.add_post("/{account}", squares)
    app.router.add_get("/", ready)
    web.run_app(app, sock=listener, print=None, access_log=None)


async def ready(request: web.Request) -> web.Response:
    return web.Response()


async def measure(
    name: str, url: str, items: range, options: LoaderOptions[int, int], *, obeys: bool
) -> None:
    statuses: Counter[int] = Counter()

    async def squares(batch: list[int], emit: Emit[int, int]) -> None:
        async with session.post(url, json=batch) as response:
            statuses[response.status] += 1
            if response.status == 429 and obeys:
                raise RetryAfter(int(response.headers["Retry-After"]))
            if response.status == 429:
                raise ConnectionError("too many requests")
            if response.status == 400:
                raise ValueError("an item is invalid")
            emit.many(zip(batch, await response.json(), strict=True))

    async with aiohttp.ClientSession() as session, DataLoader(squares, **options) as loader:
        started = time.perf_counter()
        outcomes = await loader.load_many(items, return_exceptions=True)
        elapsed = time.perf_counter() - started
    lost = 0
    for item, outcome in zip(items, outcomes, strict=True):
        if isinstance(outcome, Exception):
            lost += not is_poison(item)
        else:
            check(outcome, expect=item * item)
    accepted = statuses.total() - statuses[429]
    # The source takes the first ten at once, and ten more each second.
    least = (accepted - 1) // ALLOWED + LATENCY
    share = "" if lost else f"{least / elapsed:.0%}"
    print_row(name, f"{lost:,}", f"{accepted}", f"{statuses[429]}", f"{elapsed:.1f} s", share)


async def compare(origin: str, items: range) -> None:
    async with aiohttp.request("GET", origin, raise_for_status=True):
        pass  # the source has started
    ways: dict[str, LoaderOptions[int, int]] = {
        "`Retry()` alone": {"retry": Retry()},
        "`RetryAfter` and `split_on`": {"split_on": ValueError},
    }
    for calls, per in ((ALLOWED, 1), (ALLOWED, 1.05), (1, 1 / ALLOWED)):
        name = f"those and `Rate(calls={calls}, per={per})`"
        ways[name] = {"split_on": ValueError, "rate": Rate(calls=calls, per=per)}
    print_header("loader", "good items lost", "accepted", "429s", "time", "of the allowed rate")
    for account, (name, options) in enumerate(ways.items()):
        await measure(name, f"{origin}/{account}", items, options, obeys="retry" not in options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=6_400)
    items = range(parser.parse_args().items)
    if not items:
        parser.error("--items must be at least 1")
    print(f"{describe_machine()}, {len(items):,} items, {sum(map(is_poison, items))} poisoned.")
    with server_process(run_source) as origin:
        asyncio.run(compare(origin, items))


if __name__ == "__main__":
    main()
