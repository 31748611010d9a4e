"""The web server: a static page and a WebSocket."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import ip_address
from pathlib import Path

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler
from yarl import URL

from .tab import serve_tab
from .upstream import Upstream

STATIC = Path(__file__).parent / "static"


@asynccontextmanager
async def serve(url: str, *, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Serve a dashboard of the TensorBoard at `url`, and yield the dashboard's own URL."""
    upstream = Upstream()
    runner = web.AppRunner(make_app(upstream, host), access_log=None)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(upstream.connected(url))
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, host, port).start()
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))


def make_app(upstream: Upstream, host: str) -> web.Application:
    sockets: set[web.WebSocketResponse] = set()

    @web.middleware
    async def refuse_other_sites(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any page may open a WebSocket to loopback, or point a domain of its own there.
        if not is_address(request.url.host) and request.url.host not in ("localhost", host.lower()):
            raise web.HTTPForbidden(text="Use the dashboard's IP address, or its --host name")
        own_origin = f"http://{request.host}"
        if request.headers.get("Origin", own_origin) != own_origin:
            raise web.HTTPForbidden(text="Only the dashboard's own page may connect")
        return await handler(request)

    async def page(request: web.Request) -> web.FileResponse:
        policy = {"Content-Security-Policy": "default-src 'self'; img-src data:"}
        return web.FileResponse(STATIC / "index.html", headers=policy)

    async def tab(request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        sockets.add(socket)
        try:
            await serve_tab(socket, upstream)
        finally:
            sockets.remove(socket)
        return socket

    async def close_sockets(app: web.Application) -> None:
        for socket in list(sockets):
            await socket.close(code=WSCloseCode.GOING_AWAY, drain=False)

    app = web.Application(middlewares=[refuse_other_sites])
    app.add_routes([web.get("/", page), web.get("/socket", tab), web.static("/static", STATIC)])
    app.on_shutdown.append(close_sockets)
    return app


def is_address(host: str | None) -> bool:
    try:
        ip_address(host or "")
    except ValueError:
        return False
    return True
