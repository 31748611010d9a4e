"""`examples/embeddings` beside other ways to serve its model: `python -m benchmarks.embeddings`.

Each service has a process of its own, and gives the model one thread and one call at a time. No
text is sent twice, so no cache helps.
"""

import argparse
import asyncio
import multiprocessing
import random
import socket
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from statistics import median, quantiles
from typing import NamedTuple

import aiohttp
import batched  # type: ignore[import-untyped]
import numpy as np
import psutil
import uvicorn
from batched.types import PriorityStrategy  # type: ignore[import-untyped]
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from examples.embeddings.app import create_app
from examples.embeddings.model import Model, Tokens, download, floats_of
from examples.embeddings.vectors import BATCH_TOKENS

from .harness import check, describe_machine, paired_ratio, print_header, print_row

OURS = "the example"
NO_STORE = "the example, with no store"
BATCHED = "`batched`"
ONE_CALL = "one call a request"

WORDS = (  # noqa: SIM905, as a list would take a line a word. Each is one token.
    "river house green music paper light train water stone bread garden winter market letter "
    "island doctor window forest silver engine summer bridge coffee animal mountain school "
    "kitchen ocean yellow travel history planet simple morning village camera castle dinner"
).split()


class Workload(NamedTuple):
    title: str
    clients: int
    long_share: float = 0
    has_backfill: bool = False


WORKLOADS = (
    Workload("32 clients, queries of 4 to 10 words", 32),
    Workload("32 clients, one text in ten of 40 to 100 words", 32, long_share=0.1),
    Workload("1 client, queries", 1),
    Workload("4 clients, queries, during a backfill", 4, has_backfill=True),
)


def peer_app(model: Model, embed_all: Callable[[list[Tokens]], Awaitable[list[bytes]]]) -> FastAPI:
    app = FastAPI()

    @app.get("/embed")
    async def embed(text: str) -> JSONResponse:
        return JSONResponse(floats_of((await embed_all([model.tokenize(text)]))[0]))

    @app.post("/backfill")
    async def backfill(request: Request) -> dict[str, int]:
        lines = (await request.body()).decode().splitlines()
        return {"embedded": len(await embed_all(list(map(model.tokenize, lines))))}

    return app


def build_app(name: str, store: str) -> FastAPI:
    model = Model(threads=1)
    if name in (OURS, NO_STORE):
        return create_app(model, store if name == OURS else None)
    if name == BATCHED:  # with the example's bounds, and its own way to put long lists last
        decorate = batched.aio.dynamically(
            batch_size=64,
            max_batch_length=BATCH_TOKENS,
            priority_strategy=PriorityStrategy.PRIORITY,
        )
        return peer_app(model, decorate(lambda texts: model.embed(texts)))
    worker = ThreadPoolExecutor(1)

    async def one_by_one(texts: list[Tokens]) -> list[bytes]:
        loop = asyncio.get_running_loop()
        return [(await loop.run_in_executor(worker, model.embed, [text]))[0] for text in texts]

    return peer_app(model, one_by_one)


def run_server(name: str, store: str, listener: socket.socket) -> None:
    config = uvicorn.Config(
        build_app(name, store), log_level="warning", ws="none", timeout_keep_alive=3600
    )
    uvicorn.Server(config).run([listener])


class Service(NamedTuple):
    url: str
    process: psutil.Process

    def cpu_time(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def start(name: str, store: str) -> Iterator[Service]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # asyncio sets this only on sockets of its own. Without it an answer can lag by 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=run_server, args=(name, store, listener))
        process.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield Service(url, psutil.Process(process.pid))
    finally:
        process.terminate()
        process.join()


@dataclass
class Round:
    latencies: list[float]
    seconds_each: float
    cpu_each: float
    """The service's CPU time for each text, the backfill's included."""


def new_texts(count: int, long_share: float, chance: random.Random) -> list[str]:
    long = round(count * long_share)
    lengths = [chance.randint(*((40, 100) if n < long else (4, 10))) for n in range(count)]
    chance.shuffle(lengths)
    return [" ".join(chance.choices(WORDS, k=length)) for length in lengths]


async def embed(session: aiohttp.ClientSession, service: Service, text: str) -> list[float]:
    async with session.get(f"{service.url}/embed", params={"text": text}) as response:
        return list(await response.json())


async def run_round(
    session: aiohttp.ClientSession,
    service: Service,
    workload: Workload,
    queries: Sequence[str],
    backlog: Sequence[str],
) -> Round:
    latencies: list[float] = []
    remaining = iter(queries)

    async def client() -> None:
        for text in remaining:
            sent = time.perf_counter()
            check(len(await embed(session, service, text)), expect=384)
            latencies.append(time.perf_counter() - sent)

    async def backfill() -> None:
        if backlog:
            async with session.post(f"{service.url}/backfill", data="\n".join(backlog)) as response:
                check(await response.json(), expect={"embedded": len(backlog)})

    cpu_before, started = service.cpu_time(), time.perf_counter()
    filling = asyncio.create_task(backfill())
    await asyncio.gather(*(client() for _ in range(workload.clients)))
    elapsed = time.perf_counter() - started
    await filling
    cpu = service.cpu_time() - cpu_before
    return Round(latencies, elapsed / len(queries), cpu / (len(queries) + len(backlog)))


def report(workload: Workload, results: dict[str, list[Round]]) -> None:
    print_header(
        workload.title, "requests a second", "p50", "p99", "CPU a text", "speed", "speed by CPU"
    )
    baseline = results[ONE_CALL]
    for name, rounds in results.items():
        seconds, cpu = [r.seconds_each for r in rounds], [r.cpu_each for r in rounds]
        cuts = quantiles([each for r in rounds for each in r.latencies], n=100, method="inclusive")
        print_row(
            name,
            f"{1 / median(seconds):,.0f}",
            *(f"{cuts[percent - 1] * 1000:,.0f} ms" for percent in (50, 99)),
            f"{median(cpu) * 1000:.1f} ms",
            f"{paired_ratio([r.seconds_each for r in baseline], seconds):.2f}x",
            f"{paired_ratio([r.cpu_each for r in baseline], cpu):.2f}x",
        )


async def measure(services: dict[str, Service], rounds: int, requests: int) -> None:
    chance, names = random.Random(0), list(services)
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        vectors = [await embed(session, service, "a first text") for service in services.values()]
        check(np.allclose(vectors, vectors[0], atol=1e-5), expect=True)
        for workload in WORKLOADS:
            results: dict[str, list[Round]] = {name: [] for name in names}
            count = requests if workload.clients > 4 else requests // 4
            for number in range(rounds):
                queries = new_texts(count, workload.long_share, chance)
                backlog = new_texts(2 * requests * workload.has_backfill, 0, chance)
                first = number % len(names)
                for name in names[first:] + names[:first]:
                    done = await run_round(session, services[name], workload, queries, backlog)
                    results[name].append(done)
            report(workload, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=256, help="in a round of 32 clients")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.requests < 32:
        parser.error("it takes at least 1 round of 32 requests")
    download()
    peers = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "batched"))
    print(f"{describe_machine()}, {peers}. Speed is relative to {ONE_CALL}.")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        services = {
            name: stack.enter_context(start(name, f"sqlite:///{folder}/vectors.db"))
            for name in (OURS, NO_STORE, BATCHED, ONE_CALL)
        }
        asyncio.run(measure(services, arguments.rounds, arguments.requests))


if __name__ == "__main__":
    main()
