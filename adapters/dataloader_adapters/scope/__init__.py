"""Loaders that live for one request, and the middleware that gives each request its own."""

from dataloader_adapters.scope._decorator import loader
from dataloader_adapters.scope._loaders import Loaders
from dataloader_adapters.scope._middleware import ASGIMiddleware, aiohttp_middleware

__all__ = ["ASGIMiddleware", "Loaders", "aiohttp_middleware", "loader"]
