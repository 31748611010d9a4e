"""Overlapping requests to gunicorn and uvicorn, with `ATOMIC_REQUESTS` and a pool of four."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.commands import ROOT

SITE = "tests.adapters.django.served"
GUNICORN = f"gunicorn {SITE}:wsgi --no-control-socket --log-level warning --bind fd://{{}}"
SERVERS = {
    "gunicorn": GUNICORN,
    "gunicorn with gevent": f"{GUNICORN} --worker-class gevent",
    "uvicorn": f"uvicorn {SITE}:asgi --lifespan off --log-level warning --fd {{}}",
}


@contextmanager
def serving(command, postgresql, log):
    """Gives a function from a path to its response's body."""
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", *command.format(listener.fileno()).split()],
            cwd=ROOT,
            env=os.environ | {"POSTGRESQL_PORT": str(postgresql.settings_dict["PORT"])},
            pass_fds=[listener.fileno()],
            stderr=output,
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def get(path):
            with build_opener(ProxyHandler({})).open(address + path, timeout=60) as response:
                return response.read()

        try:
            yield get
        finally:
            server.terminate()
            server.wait()
            print(log.read_text())


@pytest.mark.parametrize("name", SERVERS)
def test_each_request_loads_in_its_own_thread_and_transaction(name, postgresql, tmp_path):
    loaded = {"tags": ["t1", "t0", "t1"], "here": True, "tenant": None}
    expected = {f"/write/{n}": {"name": f"new {n}"} for n in range(50, 60)} | {"/sync": loaded}
    if "gevent" not in name:  # Django itself cannot run async views there
        expected |= {"/async": loaded, "/bridged": loaded}
    paths = [*expected] * 3
    log = tmp_path / "log"
    with serving(SERVERS[name], postgresql, log) as get, ThreadPoolExecutor(8) as clients:
        assert [*map(json.loads, clients.map(get, paths))] == [expected[path] for path in paths]
        assert get("/async-stream" if name == "uvicorn" else "/sync-stream") == b"t1t0"
    assert "Traceback" not in log.read_text()
