"""A loader over the wire: serve one from aiohttp or ASGI, and load from it in another process."""

from ._aiohttp import aiohttp_routes
from ._asgi import asgi_app
from ._remote import RemoteLoader

__all__ = ["RemoteLoader", "aiohttp_routes", "asgi_app"]
