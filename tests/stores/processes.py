"""Worker processes on one store and one source, as a test drives them."""

import contextlib
import itertools
import math
import multiprocessing
import os
import signal
import subprocess
import sys

from tests.commands import NOT_INHERITED, ROOT

PATIENCE = 40
WORKER = ROOT / "tests" / "stores" / "worker.py"
# Nothing expires and nothing times out unless a test asks for it, so neither can hide a fault.
OPTIONS = {"name": "rows", "ttl": math.inf, "store_timeout": PATIENCE, "lease_timeout": 600}


class Worker:
    """`call` runs a method of `worker.Commands` and waits; `begin` and `result` are its halves."""

    def __init__(self, log, tree):
        """`tree` holds the engine that it runs. The worker's own code is always today's."""
        self._log, self._results, self._tickets = log, {}, itertools.count()
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs, log.open("w") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-W", "error", "-P", WORKER, str(theirs.fileno())],
                cwd=ROOT,
                env={k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
                | {"PYTHONPATH": os.pathsep.join([str(tree), str(tree / "adapters")])},
                pass_fds=[theirs.fileno()],
                stderr=errors,
            )

    def begin(self, name, *arguments):
        ticket = next(self._tickets)
        self._pipe.send((ticket, name, arguments))
        return ticket

    def result(self, ticket):
        while ticket not in self._results:
            assert self._pipe.poll(PATIENCE), "the worker does not answer"
            self._results.update([self._pipe.recv()])
        return self._results.pop(ticket)

    def call(self, name, *arguments):
        return self.result(self.begin(name, *arguments))

    def begin_slow_load(self, items):
        """Returns once it has its leases and has read the source. It goes on at `release`."""
        self.call("hold")
        ticket = self.begin("load", items)
        self.call("wait_until_held")
        return ticket

    @contextlib.contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, failure, *rest):
        """Unless it was killed, it must exit cleanly: no warning, and no task left behind."""
        try:
            if failure is None and self._process.returncode is None:
                self._pipe.send(None)
                assert self._process.wait(PATIENCE) == 0
        finally:
            self.kill()
            self._pipe.close()
            errors = self._log.read_text()
            print(f"{self._log.name}:\n{errors}")
        assert "Traceback" not in errors
        assert "Warning" not in errors


class Workers(contextlib.ExitStack):
    """Their source gives `old 1` for item 1, and `new 1` after `commit("new")`."""

    def __init__(self, folder, url, **options):
        super().__init__()
        self._folder, self._url, self._options = folder, url, OPTIONS | options
        self._numbers = itertools.count()
        self.commit("old")

    def commit(self, revision):
        draft = self._folder / "draft"
        draft.write_text(revision)
        draft.replace(self._folder / "source")

    def start(self, count, *, deaf=False, tree=ROOT):
        logs = [self._folder / f"worker-{next(self._numbers)}.log" for _ in range(count)]
        workers = [self.enter_context(Worker(log, tree)) for log in logs]
        for worker in workers:
            worker.call("open", self._url, self._folder / "source", deaf, self._options)
        return workers
