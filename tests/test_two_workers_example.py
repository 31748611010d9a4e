"""examples/two_workers, started by its command."""

import os
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

from tests.commands import ROOT, run_python
from tests.stores.servers import RedisServer, wait_until

REPORT = """\
The workers say tea costs 300 and 300. Database reads so far: 1
The first commits a price of 350, then invalidates it.
The workers say tea costs 350 and 350. Database reads so far: 2
"""


def test_it_can_be_run_again_on_one_redis(tmp_path):
    with RedisServer(tmp_path) as server:
        for _ in range(2):
            command = "-m", "examples.two_workers", "--once", "--store", server.url
            assert run_python(*command, cwd=ROOT) == REPORT


def test_it_serves_until_it_is_stopped_and_leaves_nothing(tmp_path):
    def send(url, **request):
        with build_opener(ProxyHandler({})).open(Request(url, **request), timeout=30) as response:
            return response.read()

    with subprocess.Popen(
        [sys.executable, "-W", "error", "-m", "examples.two_workers"],
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
    ) as example:
        try:
            lines = [example.stdout.readline() for _ in range(6)]
            assert "".join(lines[:3]) == REPORT
            first, second = (line.split()[-1] for line in lines[4:])
            send(first, method="PUT", data=b"400")
            wait_until(lambda: b'"cents": 400' in send(second), "the new price")
        finally:
            example.send_signal(signal.SIGTERM)
    assert example.returncode == 0
    assert list(tmp_path.iterdir()) == []
