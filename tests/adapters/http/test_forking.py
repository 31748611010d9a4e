"""Whatever a forked child does with a `RemoteLoader`, its parent's connections go on working."""

import asyncio
import os

import pytest

from dataloader_adapters.http import aiohttp_routes
from tests.commands import run_python

from .servers import echo_loader, run_aiohttp

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PROGRAM = """
import gc, os, sys, warnings
from dataloader import BlockingLoader
from dataloader_adapters.http import RemoteLoader

warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
users = BlockingLoader(RemoteLoader(sys.argv[1]))
users.load(1)
if os.fork() == 0:
    # The child's copies of its parent's sockets are freed unclosed, as they must be.
    warnings.simplefilter("ignore", ResourceWarning)
    {child}
    gc.collect()
    sys.exit()
print(os.wait()[1], users.load(3, timeout=20))
users.close()
"""


@pytest.mark.parametrize(
    "child",
    ["assert users.load(2, timeout=20) == 2; users.close()", "users.close()", "del users", "pass"],
)
async def test_the_parent_loads_after_its_child_has_ended(child, tmp_path):
    routes = aiohttp_routes(echo_loader(), "/", authorize=lambda request, item: True)
    async with run_aiohttp(routes) as url:
        program = PROGRAM.format(child=child)
        assert await asyncio.to_thread(run_python, "-c", program, url, cwd=tmp_path) == "0 3\n"
