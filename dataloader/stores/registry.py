"""Which kind of store a URL's scheme stands for."""

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from dataloader._base.checks import check_plain_function
from dataloader.errors import show
from dataloader.stores.protocol import Store
from dataloader.stores.urls import redact, scrub

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP: Final = "dataloader.stores"
_SCHEME: Final = re.compile(r"[a-z][a-z0-9+.-]*", re.IGNORECASE)

_factories: dict[str, Callable[[str], Store]] = {}


def register(scheme: str, factory: Callable[[str], Store]) -> None:
    """Have `factory(url)` build the store for URLs that start with `scheme://`."""
    if not isinstance(scheme, str) or not _SCHEME.fullmatch(scheme):
        raise ValueError(f"a scheme is what comes before :// in a URL, not {show(scheme)}")
    check_plain_function("factory", factory)
    scheme = scheme.lower()
    if scheme in _known_schemes():
        raise ValueError(f"the store scheme {scheme!r} is already registered")
    _factories[scheme] = factory


def open_store(url: str) -> Store:
    """A new store object for a URL that has no `#name`."""
    scheme, separator, rest = url.partition("://")
    scheme = scheme.lower()
    factory = _factory_for(scheme) if separator else None
    if factory is None:
        known = ", ".join(f"{each}://" for each in sorted(_known_schemes()))
        raise ValueError(f"{redact(url)!r} has no known store scheme; the known ones are {known}")
    try:
        return factory(f"{scheme}://{rest}")
    except ValueError as error:
        raise ValueError(f"cannot use {redact(url)!r}: {scrub(str(error), url)}") from None


@functools.lru_cache(maxsize=64)
def check_url(url: str) -> None:
    """Refuse a bad URL when a loader is built. Remembered, as there may be one for each request."""
    open_store(url)


def _factory_for(scheme: str) -> Callable[[str], Store] | None:
    if scheme not in _factories:
        claims = {point.value: point for point in _entry_points().select(name=scheme)}
        if len(claims) > 1:
            raise ValueError(f"the store scheme {scheme!r} is claimed by {' and '.join(claims)}")
        for point in claims.values():
            _factories[scheme] = point.load()
    return _factories.get(scheme)


def _known_schemes() -> set[str]:
    return _factories.keys() | _entry_points().names


def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points  # slow to import, and only stores need it

    return entry_points(group=ENTRY_POINT_GROUP)


def _open_memory(url: str) -> Store:
    from dataloader.stores.memory import MemoryStore

    return MemoryStore(url)


_factories["memory"] = _open_memory
