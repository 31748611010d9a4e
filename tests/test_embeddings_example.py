"""examples/embeddings, with its real model."""

import asyncio
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from urllib.request import ProxyHandler, build_opener

import aiohttp
import numpy as np
import pytest

from examples.embeddings.app import create_app
from examples.embeddings.model import NAME, Model, download, floats_of
from examples.embeddings.vectors import BATCH_TOKENS
from tests.adapters.http.servers import eventually, run_uvicorn
from tests.commands import ROOT

TEXTS = [f"the story of house {number}" for number in range(60)]


@pytest.fixture(scope="module")
def model():
    try:
        download()
    except Exception as error:  # which one depends on the hub client's HTTP library
        pytest.skip(f"{NAME} cannot be downloaded: {error!r}")
    return Model(threads=1)


class Recorded:
    """The model, with a list of its calls. `before_call` runs in the worker thread."""

    def __init__(self, model, before_call=lambda: None):
        self._model, self._before_call = model, before_call
        self.tokenize, self.calls = model.tokenize, []

    def embed(self, texts):
        self.calls.append(texts)
        self._before_call()
        return self._model.embed(texts)


@asynccontextmanager
async def client_of(model, store=None):
    async with run_uvicorn(create_app(model, store)) as url, aiohttp.ClientSession(url) as client:
        yield client


async def answer(request):
    async with request as response:
        response.raise_for_status()
        return await response.json()


async def embed(client, text):
    return await answer(client.get("/embed", params={"text": text}))


async def backfill(client, texts):
    return await answer(client.post("/backfill", data="\n".join(texts)))


async def until_pending(client, count):
    async with asyncio.timeout(30):
        while (await answer(client.get("/stats")))["pending"] < count:
            await asyncio.sleep(0.005)


@pytest.fixture
async def gated(model):
    """A model whose calls wait for an event."""
    loop, gate = asyncio.get_running_loop(), asyncio.Event()

    def wait():
        asyncio.run_coroutine_threadsafe(gate.wait(), loop).result(60)

    return Recorded(model, wait), gate


async def test_like_sentences_get_like_vectors(model):
    async with client_of(model) as client:
        texts = "A cat sleeps on the sofa", "The kitten is napping on a couch", "Tax rates rose"
        cat, kitten, tax = [await embed(client, text) for text in texts]
    assert (len(cat), np.dot(cat, cat)) == (384, pytest.approx(1, abs=1e-5))
    assert np.dot(cat, kitten) > 0.5 > 0.2 > np.dot(cat, tax)


async def test_requests_share_calls_and_get_the_vectors_of_single_calls(model, gated):
    recorded, gate = gated
    texts = [*TEXTS[:30], "", "tea", "naïve 東京 🙂", "word " * 20, "word " * 900]
    async with client_of(recorded) as client:
        vectors = asyncio.gather(*(embed(client, text) for text in texts))
        await until_pending(client, len(texts))
        gate.set()
        vectors = await vectors
    alone = [floats_of(model.embed([model.tokenize(text)])[0]) for text in texts]
    assert np.allclose(vectors, alone, atol=1e-5)
    assert len(recorded.calls) <= 6
    assert all(len(call) == 1 or sum(map(len, call)) <= BATCH_TOKENS for call in recorded.calls)


async def test_a_request_goes_ahead_of_a_backfill(model, gated):
    recorded, gate = gated
    async with client_of(recorded) as client:
        filling = asyncio.create_task(backfill(client, TEXTS))
        await eventually(lambda: recorded.calls)
        asking = asyncio.create_task(embed(client, "urgent"))
        await until_pending(client, len(TEXTS) + 1)
        gate.set()
        await asking
        assert await filling == {"embedded": len(TEXTS)}
    assert recorded.calls[1] == [model.tokenize("urgent")]
    assert len(recorded.calls) > 3


async def test_vectors_outlast_the_service(model, tmp_path):
    store, restarted = f"sqlite:///{tmp_path / 'vectors.db'}", Recorded(model)
    async with client_of(model, store) as client:
        await backfill(client, TEXTS[:3])
        before = await embed(client, TEXTS[0])
        assert (await answer(client.get("/stats")))["bytes"] == 3 * 384 * 4
    async with client_of(restarted, store) as client:
        assert await embed(client, TEXTS[0].upper()) == before
    assert restarted.calls == []


async def test_a_backfill_takes_a_file_as_editors_save_it(model):
    recorded = Recorded(model)
    async with client_of(recorded) as client:
        saved = "tea\r\n\r\njam\r\ntea\r\n"
        posted = client.post("/backfill", data=saved.encode("utf-8-sig"))
        assert await answer(posted) == {"embedded": 3}
        with pytest.raises(aiohttp.ClientResponseError, match="400"):
            await answer(client.post("/backfill", data=saved.encode("utf-16")))
    assert recorded.calls == [[model.tokenize("tea"), model.tokenize("jam")]]


def test_the_command_serves_until_it_is_stopped(model, tmp_path):
    options = "--port", "0", "--store", f"sqlite:///{tmp_path / 'vectors.db'}"
    command = [sys.executable, "-m", "examples.embeddings", *options]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as example:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in example.stderr)
            url = next(filter(None, found))[0]
            with build_opener(ProxyHandler({})).open(f"{url}/embed?text=tea", timeout=60) as reply:
                assert reply.read().count(b",") == 383
        finally:
            example.send_signal(signal.SIGINT)
        assert "Traceback" not in example.stderr.read()
    assert example.returncode == 0
