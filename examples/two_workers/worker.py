"""One worker: a price list whose loader shares its cache with the other workers'."""

import asyncio
import logging
import signal
import socket
import sqlite3
from contextlib import closing
from multiprocessing.connection import Connection

from aiohttp import web

from dataloader import DataLoader, Emit, NotFound, StoreError

CACHE_NAME = "example-prices"


class PriceList:
    def __init__(self, database: str, store: str) -> None:
        self._database = database
        self.prices = DataLoader(
            self._request_prices, name=CACHE_NAME, store=store, ttl=300, store_timeout=2
        )

    def _request_prices(self, products: list[str], emit: Emit[str, int]) -> None:
        # A connection of its own, so that it sees every commit so far.
        with closing(sqlite3.connect(self._database)) as connection:
            marks = ",".join("?" * len(products))
            query = f"SELECT product, cents FROM prices WHERE product IN ({marks})"
            emit.many(connection.execute(query, products).fetchall())

    def _commit_price(self, product: str, cents: int) -> None:
        with closing(sqlite3.connect(self._database)) as connection, connection:
            connection.execute("REPLACE INTO prices VALUES (?, ?)", (product, cents))

    async def get_price(self, request: web.Request) -> web.Response:
        try:
            cents = await self.prices.load(request.match_info["product"])
        except NotFound:
            raise web.HTTPNotFound(text="no such product") from None
        return web.json_response({"cents": cents, "fetched": self.prices.stats().items_fetched})

    async def put_price(self, request: web.Request) -> web.Response:
        product, body = request.match_info["product"], (await request.read()).strip()
        if not body.isdigit() or len(body) > 9:
            raise web.HTTPBadRequest(text="send the price in cents, as up to 9 digits")
        await asyncio.to_thread(self._commit_price, product, int(body))
        try:
            await self.prices.invalidate([product])  # only now that the change is committed
        except StoreError as error:
            logging.warning("the price is saved, but: %s", error)
        return web.Response(status=204)


async def serve(database: str, store: str, parent: Connection) -> None:
    """Send the parent this worker's port, and serve until the parent closes the pipe or dies."""
    price_list = PriceList(database, store)
    app = web.Application()
    app.router.add_get("/prices/{product}", price_list.get_price)
    app.router.add_put("/prices/{product}", price_list.put_price)
    runner = web.AppRunner(app)
    async with price_list.prices:
        await runner.setup()
        try:
            listener = socket.create_server(("127.0.0.1", 0))
            await web.SockSite(runner, listener).start()
            parent.send(listener.getsockname()[1])
            await asyncio.to_thread(parent.poll, None)
        finally:
            await runner.cleanup()


def run(database: str, store: str, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    asyncio.run(serve(database, store, parent))
