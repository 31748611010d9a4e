"""A Redis of our own, on loopback, that saves nothing and can be killed, frozen or paused."""

import signal
import socket
import subprocess
import tempfile
import time

import redis

from benchmarks.soak.source import HOST


class RedisServer:
    def __enter__(self) -> "RedisServer":
        self._directory = tempfile.TemporaryDirectory()
        # Bound and never listening, so that nobody else is given the port while Redis is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((HOST, 0))
        self._port = self._reservation.getsockname()[1]
        self.url = f"redis://{HOST}:{self._port}"
        self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()
        self._reservation.close()
        self._directory.cleanup()

    def restart(self, down_seconds: float) -> None:
        self._kill()
        time.sleep(down_seconds)
        self._start()

    def freeze(self, seconds: float) -> None:
        """Connections stay open, and what was sent on them is carried out late."""
        self._process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._process.send_signal(signal.SIGCONT)

    def hold_writes(self, seconds: float) -> None:
        """Its data and subscriptions stay, and a write whose client gives up is lost."""
        with redis.Redis.from_url(self.url) as client:
            client.client_pause(round(seconds * 1000), all=False)
        time.sleep(seconds)

    def _start(self) -> None:
        command = ["redis-server", "--bind", HOST, "--port", str(self._port), "--save", ""]
        self._process = subprocess.Popen(
            command, cwd=self._directory.name, stdout=subprocess.PIPE, text=True
        )
        assert self._process.stdout is not None
        if not any("Ready to accept" in line for line in self._process.stdout):
            raise RuntimeError("redis-server did not start")

    def _kill(self) -> None:
        with self._process:
            self._process.kill()
