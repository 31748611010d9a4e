"""A `BlockingLoader` that was used before a fork works on both sides of it."""

import concurrent.futures
import json
import os
import socket
import subprocess
import sys
import urllib.request

import pytest

from tests.commands import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

APPLICATION = """
import json, os
from dataloader import BlockingLoader, DataLoader, Limiter

def request_data(items, emit):
    emit.many((item, os.getpid()) for item in items)

fetchers = BlockingLoader(DataLoader(request_data, max_concurrency=Limiter(2)))
fetchers.load("preloaded")

def application(environ, start_response):
    preloaded, new = fetchers.load_many(["preloaded", environ["PATH_INFO"]], timeout=10)
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"preloaded": preloaded, "new": new, "worker": os.getpid()}).encode()]
"""

PRELUDE = """
import contextlib, gc, os, threading, traceback, warnings
from dataloader import BlockingLoader, DataLoader, Limiter, batched

warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
PARENT = os.getpid()

def say(*words):
    print("parent" if os.getpid() == PARENT else "child", *words, flush=True)

def in_child(work):
    if os.fork() == 0:
        try:
            work()
            gc.collect()
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""


def test_under_gunicorn_with_preload(tmp_path):
    pytest.importorskip("gunicorn")
    (tmp_path / "site_under_test.py").write_text(APPLICATION)
    log = tmp_path / "log"
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = f"--preload --workers 2 --threads 4 --bind fd://{listener.fileno()}".split()
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "site_under_test"],
            cwd=tmp_path,
            env=os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
            pass_fds=[listener.fileno()],
            stderr=output,
        )
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(number):
        with client.open(f"{url}/{number}", timeout=30) as response:
            return json.load(response)

    try:
        with concurrent.futures.ThreadPoolExecutor(8) as executor:
            answers = list(executor.map(get, range(64)))
    finally:
        server.terminate()
        server.wait(60)
    for answer in answers:
        assert answer["preloaded"] == server.pid
        assert answer["new"] == answer["worker"] != server.pid
    assert server.returncode == 0
    assert "Traceback" not in log.read_text()


def lines_printed(program, directory):
    return run_python("-c", PRELUDE + program, cwd=directory).splitlines()


def test_a_child_fetches_for_itself_what_its_parent_was_fetching(tmp_path):
    program = """
entered, released = threading.Event(), threading.Event()

def request_data(items, emit):
    if os.getpid() == PARENT:
        entered.set()
        released.wait()
    emit(1, os.getpid())

def load():
    say(users.load(1, timeout=10) == os.getpid())

with BlockingLoader(DataLoader(request_data, max_concurrency=Limiter(1))) as users:
    waiting = threading.Thread(target=load)
    waiting.start()
    entered.wait()
    in_child(lambda: (load(), users.close()))
    released.set()
    waiting.join()
"""
    assert lines_printed(program, tmp_path) == ["child True", "parent True"]


def test_a_child_opens_its_own_resource_and_leaves_its_parents_alone(tmp_path):
    program = """
class Connection:
    async def __aenter__(self):
        self.owner = "parent" if os.getpid() == PARENT else "child"
        return self

    async def __aexit__(self, *exc_info):
        say("closes that of the", self.owner)

@batched(resource=Connection)
async def owners(items, emit, connection):
    emit(items[0], connection.owner)

def use(item):
    say("uses that of the", users.load(item, timeout=10))
    gc.collect()

with BlockingLoader(owners) as users:
    use(1)
    in_child(lambda: (use(2), users.close()))
    use(3)
"""
    assert lines_printed(program, tmp_path) == [
        "parent uses that of the parent",
        "child uses that of the child",
        "child closes that of the child",
        "parent uses that of the parent",
        "parent closes that of the parent",
    ]
