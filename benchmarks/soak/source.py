"""A versioned source in a process of its own, and its client. They speak JSON lines on loopback."""

import asyncio
import contextlib
import json
import multiprocessing
import random
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator, MutableSequence
from dataclasses import dataclass
from typing import Any, cast

HOST = "127.0.0.1"
SPAWN = multiprocessing.get_context("spawn")
CHANGING_ITEMS = 3_000  # Items from here up stay at version 0.

Row = tuple[int, int, float]
"""An item, its version, and when it was read, on the monotonic clock that processes share."""


def shared_array(typecode: str, length: int) -> MutableSequence[Any]:
    return cast(MutableSequence[Any], SPAWN.RawArray(typecode, length))


def version_in(table: MutableSequence[int], item: int) -> int:
    return table[item] if item < CHANGING_ITEMS else 0


def is_deleted(item: int, version: int) -> bool:
    return version > 0 and (item + version) % 8 == 0


class QueryFailed(Exception):
    """The source answered with an error. It is no `OSError`, so it is not retried."""


@dataclass(frozen=True)
class Behaviour:
    latency: float = 0.005
    fault_share: float = 0  # of reads; a third each fail, stall and drop their connection
    longest_stall: float = 1


@dataclass(frozen=True)
class Source:
    port: int
    pid: int
    versions: MutableSequence[int]  # Only the source writes these; the checks read them.


@contextlib.contextmanager
def running_source(behaviour: Behaviour) -> Iterator[Source]:
    versions = shared_array("q", CHANGING_ITEMS)
    with socket.create_server((HOST, 0)) as listener:
        server, ready = _Server(behaviour, versions), SPAWN.Event()
        process = SPAWN.Process(target=server.run, args=(listener, ready), daemon=True)
        process.start()
        try:
            if not ready.wait(60):
                raise RuntimeError("the source did not start")
            assert process.pid is not None
            yield Source(listener.getsockname()[1], process.pid, versions)
        finally:
            process.kill()
            process.join()


def _line(*message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


class _Server:
    def __init__(self, behaviour: Behaviour, versions: MutableSequence[int]) -> None:
        self._behaviour, self._versions = behaviour, versions
        self._random = random.Random(0)

    def run(self, listener: socket.socket, ready: Any) -> None:
        async def serve() -> None:
            async with await asyncio.start_server(self._converse, sock=listener):
                ready.set()
                parent = multiprocessing.parent_process()
                assert parent is not None
                await asyncio.to_thread(parent.join)

        asyncio.run(serve())

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while line := await reader.readline():
                command, items = json.loads(line)
                if command == "commit":
                    for item in items:
                        self._versions[item] += 1
                    writer.write(_line("done", [self._versions[item] for item in items]))
                else:
                    await self._read(items, writer)

    async def _read(self, items: list[int], writer: asyncio.StreamWriter) -> None:
        # Read before the delay, so that a commit can overtake the answer.
        now, behaviour = time.monotonic(), self._behaviour
        found = ((item, version_in(self._versions, item), now) for item in items)
        rows = [row for row in found if not is_deleted(row[0], row[1])]
        await asyncio.sleep(behaviour.latency)
        if self._random.random() < behaviour.fault_share:
            cut = self._random.randint(0, len(rows))
            writer.write(_line("some", rows[:cut]))
            rows = rows[cut:]
            match self._random.choice(("fail", "stall", "drop")):
                case "fail":
                    writer.write(_line("failed", []))
                    return
                case "drop":
                    writer.transport.abort()
                    return
                case "stall":
                    await asyncio.sleep(self._random.uniform(0, behaviour.longest_stall))
        writer.write(_line("done", rows))


class Pool:
    """At most `size` connections, each with one query at a time, first come first served."""

    def __init__(self, port: int, size: int) -> None:
        self.queries = 0
        self.busy_seconds = 0.0
        self._port = port
        self._slots = asyncio.Semaphore(size)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        # asyncio holds a reader weakly, so a task that nobody else holds could be freed mid-query.
        self._in_use: set[asyncio.StreamReader] = set()

    async def read(self, items: list[int], receive: Callable[[list[Any]], object]) -> None:
        """Pass the rows to `receive` as they arrive. A fault may come after some of them."""
        await self._query("read", items, receive)

    async def commit(self, items: list[int]) -> dict[int, int]:
        """Change the items, and return their new versions. This never fails."""
        versions: list[int] = []
        await self._query("commit", items, versions.extend)
        return dict(zip(items, versions, strict=True))

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def _query(
        self, command: str, items: list[int], receive: Callable[[list[Any]], object]
    ) -> None:
        async with self._connection() as (reader, writer):
            writer.write(_line(command, items))
            status = "some"
            while status == "some":
                line = await reader.readline()
                if not line.endswith(b"\n"):
                    raise ConnectionResetError("the source dropped the connection")
                status, rows = json.loads(line)
                receive(rows)
        if status == "failed":
            raise QueryFailed

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        async with self._slots:
            began = time.monotonic()
            pair = (
                self._idle.pop() if self._idle else await asyncio.open_connection(HOST, self._port)
            )
            self._in_use.add(pair[0])
            try:
                yield pair
            except BaseException:
                pair[1].transport.abort()  # The rest of its answer must not reach the next query.
                raise
            else:
                self._idle.append(pair)
            finally:
                self._in_use.remove(pair[0])
                self.queries += 1
                self.busy_seconds += time.monotonic() - began
