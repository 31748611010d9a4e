"""A Redis of our own, on loopback, that saves nothing and can be killed, frozen or paused."""

import contextlib
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redis

from benchmarks.soak.source import HOST


class RedisServer:
    def __init__(self, sentinel_settings: str | None = None) -> None:
        self._sentinel_settings = sentinel_settings

    def __enter__(self) -> "RedisServer":
        self._directory = tempfile.TemporaryDirectory()
        # Bound and never listening, so that nobody else is given the port while Redis is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((HOST, 0))
        self.port = self._reservation.getsockname()[1]
        self.url = f"redis://{HOST}:{self.port}"
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()
        self._reservation.close()
        self._directory.cleanup()

    def restart(self, down_seconds: float) -> None:
        self.kill()
        time.sleep(down_seconds)
        self.start()

    def freeze(self, seconds: float) -> None:
        """Connections stay open, and what was sent on them is carried out late."""
        self._process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._process.send_signal(signal.SIGCONT)

    def hold_writes(self, seconds: float) -> None:
        """Its data and subscriptions stay, and a write whose client gives up is lost."""
        self.command("CLIENT", "PAUSE", round(seconds * 1000), "WRITE")
        time.sleep(seconds)

    def command(self, *words: object) -> Any:
        with redis.Redis.from_url(self.url, protocol=2) as client:
            return client.execute_command(*words)

    def start(self, *options: str) -> None:
        folder = Path(self._directory.name)
        (folder / "dump.rdb").unlink(missing_ok=True)  # a replica's copy of its primary
        if self._sentinel_settings is None:
            options = ("--save", "", "--repl-diskless-sync-delay", "0", *options)
        else:
            (folder / "sentinel.conf").write_text(self._sentinel_settings)
            options = ("sentinel.conf", "--sentinel")
        log = folder / "log"
        with log.open("w") as output:
            command = ["redis-server", *options, "--bind", HOST, "--port", str(self.port)]
            self._process = subprocess.Popen(command, cwd=folder, stdout=output)
        greeting = "Ready to accept" if self._sentinel_settings is None else "+monitor"
        _wait_until(lambda: greeting in log.read_text(), "redis-server to start")

    def kill(self) -> None:
        with self._process:
            self._process.kill()


class WatchedPair:
    """A primary, its replica and a sentinel. Workers connect as a user of their own."""

    _USER = ("worker", "on", "nopass", "~*", "&*", "+@all")

    def __enter__(self) -> "WatchedPair":
        with contextlib.ExitStack() as stack:
            self._primary, self._replica = (stack.enter_context(RedisServer()) for _ in range(2))
            self._primary.command("ACL", "SETUSER", *self._USER)
            self._join(self._replica)
            self._sentinel = RedisServer(
                f"sentinel monitor cache {HOST} {self._primary.port} 1\n"
                "sentinel down-after-milliseconds cache 1000\n"
            )
            stack.enter_context(self._sentinel)
            self._stack = stack.pop_all()
        self.url = f"redis+sentinel://worker:any@{HOST}:{self._sentinel.port}/cache"
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def refuse_subscriptions(self, seconds: float) -> None:
        """Everything else goes on working, so changes succeed and nobody hears of them."""
        self._primary.command("ACL", "SETUSER", "worker", "-subscribe")
        self._primary.command("CLIENT", "KILL", "TYPE", "pubsub", "USER", "worker")
        time.sleep(seconds)
        self._primary.command("ACL", "SETUSER", "worker", "+subscribe")

    def fail_over(self) -> None:
        """The replica catches up first: what a lagging one brings back is beyond any client."""
        old, new = self._primary, self._replica

        def offset(server: RedisServer) -> int:
            return int(server.command("INFO")["master_repl_offset"])

        def named_port() -> int:
            return int(self._sentinel.command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache")[1])

        old.command("CLIENT", "PAUSE", 60_000, "WRITE")
        _wait_until(lambda: offset(new) == offset(old), "the replica to catch up")
        old.kill()
        _wait_until(lambda: named_port() == new.port, "the failover")
        self._primary, self._replica = new, old
        old.start("--replicaof", HOST, str(new.port))
        self._join(old)

    def _join(self, replica: RedisServer) -> None:
        replica.command("ACL", "SETUSER", *self._USER)
        replica.command("REPLICAOF", HOST, self._primary.port)
        _wait_until(lambda: replica.command("INFO")["master_link_status"] == "up", "the replica")


def _wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
