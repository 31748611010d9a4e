import socket

import pytest

from benchmarks.tensorboard_server import LOADED_BEFORE_SERVING, serve
from tests.ports import reserved_port

from .proxy import Proxy
from .tensorboard_logs import write_logs


@pytest.fixture(autouse=True)
def _default_environment(monkeypatch):
    for name in ("DATALOADER_MULTIPLEX", "http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture(scope="session")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write_logs(folder)
    return folder


@pytest.fixture(scope="session")
def tensorboard(logdir):
    """The URL of a real TensorBoard with default settings."""
    with serve(logdir, *LOADED_BEFORE_SERVING) as url:
        yield url


@pytest.fixture(scope="session")
def configured_tensorboard(logdir):
    """The same logs under the prefix /team/tb, sampled to 1,100 points."""
    flags = ("--path_prefix=/team/tb", "--samples_per_plugin=scalars=1100")
    with serve(logdir, *LOADED_BEFORE_SERVING, *flags) as url:
        yield url


@pytest.fixture
async def proxy(tensorboard):
    async with Proxy(tensorboard) as proxy:
        yield proxy


@pytest.fixture
def unserved_url():
    """A port that is ours, so that nothing else can answer there, but is not listening."""
    return f"http://127.0.0.1:{reserved_port()}"


@pytest.fixture
def silent_url():
    """A port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
