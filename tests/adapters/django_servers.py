"""Real servers for a module that has Django's `wsgi` and `asgi` applications."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from tests.commands import ROOT

GUNICORN = "gunicorn {site}:wsgi --no-control-socket --log-level warning --bind fd://{fd}"
SERVERS = {
    "gunicorn": GUNICORN,
    "gunicorn with gevent": f"{GUNICORN} --worker-class gevent",
    "uvicorn": "uvicorn {site}:asgi --lifespan off --log-level warning --fd {fd}",
}


@contextmanager
def serving(name, site, postgresql_port, log):
    """Gives a function from a path, and a GraphQL query if it needs one, to the response's body."""
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", *SERVERS[name].format(site=site, fd=listener.fileno()).split()],
            cwd=ROOT,
            env=os.environ | {"POSTGRESQL_PORT": str(postgresql_port)},
            pass_fds=[listener.fileno()],
            stderr=output,
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def fetch(path, query=None):
            body = query and json.dumps({"query": query}).encode()
            request = Request(address + path, body, {"Content-Type": "application/json"})
            with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
                return response.read()

        try:
            yield fetch
        finally:
            server.terminate()
            server.wait()
            print(log.read_text())
    assert "Traceback" not in log.read_text()
