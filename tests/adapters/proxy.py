"""A loopback proxy that records what passes, and answers in the server's place when told to."""

from collections import Counter
from dataclasses import dataclass
from urllib.parse import parse_qs

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL


@dataclass
class Seen:
    method: str
    path: str
    headers: object
    runs: list


class Proxy:
    def __init__(self, upstream):
        self._upstream = upstream.rstrip("/")
        self.seen = []
        self.intercept = None
        """An async function of the request: it returns a response, or None to let it pass."""

    async def __aenter__(self):
        self._session = aiohttp.ClientSession()
        self._server = RawTestServer(self._handle, host="127.0.0.1")
        await self._server.start_server()
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *exc_info):
        await self._server.close()
        await self._session.close()

    def answer(self, status, *, only=None, **response):
        """Answer every request so, or only those with the method `only`."""

        async def intercept(request):
            if only in (None, request.method):
                return web.Response(status=status, **response)

        self.intercept = intercept

    def series_requests(self):
        return Counter(seen.method for seen in self.seen if seen.runs)

    def batch_sizes(self):
        return [len(seen.runs) for seen in self.seen if seen.method == "POST"]

    async def _handle(self, request):
        body = await request.read()
        form = parse_qs(body.decode(errors="replace"))
        runs = form.get("runs") or request.query.getall("run", [])
        self.seen.append(Seen(request.method, request.path, request.headers, runs))
        if self.intercept and (response := await self.intercept(request)) is not None:
            return response
        async with self._session.request(
            request.method,
            URL(self._upstream + request.rel_url.raw_path_qs, encoded=True),
            data=body,
            headers={"Content-Type": request.content_type},
        ) as reply:
            body = await reply.read()
            return web.Response(status=reply.status, body=body, content_type=reply.content_type)
