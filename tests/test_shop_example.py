"""examples/shop, started by its command and used over HTTP."""

import asyncio
import os
import re
import signal
import subprocess
import sys

import aiohttp
import pytest

from tests.commands import ROOT, run_python

ORDERS = "orders { id lines { quantity product { id name } } }"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    temporary = tmp_path_factory.mktemp("shop")
    with subprocess.Popen(
        [sys.executable, "-W", "error", "-m", "examples.shop"],
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(temporary), "DATALOADER_MULTIPLEX": ""},
        stdout=subprocess.PIPE,
        text=True,
    ) as shop:
        try:
            report = [shop.stdout.readline() for _ in range(4)]
            yield report[2].split()[-1]
        finally:
            shop.send_signal(signal.SIGTERM)
    assert shop.returncode == 0
    assert list(temporary.iterdir()) == []


async def ask(url, query):
    async with aiohttp.ClientSession() as client, client.post(url, json={"query": query}) as reply:
        return await reply.json()


def test_the_report():
    printed = run_python("-m", "examples.shop", "--once", cwd=ROOT)
    without_loaders, with_loaders = map(int, re.findall(r"(\d+) statements", printed))
    # One for the customers, then their orders, the lines of 150 orders, and 48 products.
    assert without_loaders >= 1 + 50 + 150 + 48
    assert with_loaders == 1 + 1 + 3 + 1


async def test_concurrent_requests_get_the_same_data_and_their_own_counts(url):
    query = f"{{ customers {{ {ORDERS} }} }}"
    addresses = [f"{url}?loaders=false", url, url, url]
    plain, *batched = await asyncio.gather(*(ask(address, query) for address in addresses))
    assert sum(len(customer["orders"]) for customer in plain["data"]["customers"]) >= 150
    assert batched == [{"data": plain["data"], "extensions": {"statements": 6}}] * 3


async def test_each_purchase_shows_in_its_own_answer(url):
    buy = f"buy(customerId: 1, productId: 2, quantity: 7) {{ {ORDERS} }}"
    data = (await ask(url, f"mutation {{ a: {buy} b: {buy} }}"))["data"]
    *earlier, newest = data["b"]["orders"]
    assert earlier == data["a"]["orders"]
    assert newest["lines"] == [{"quantity": 7, "product": {"id": 2, "name": "Oak lamp"}}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("customerId: 999, productId: 1", "there is no customer 999"),
        ("customerId: 1, productId: 999", "there is no product 999"),
        ("customerId: 1, productId: 1, quantity: 0", "quantity must be from 1 to 100, not 0"),
    ],
)
async def test_a_bad_purchase_is_explained(url, arguments, message):
    answer = await ask(url, f"mutation {{ buy({arguments}) {{ id }} }}")
    assert [error["message"] for error in answer["errors"]] == [message]
