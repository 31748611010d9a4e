"""What `dataloader loadtest` is pointed at. Any failure to get a loader is one line and exit 2."""

import asyncio
import inspect
import os
import pkgutil
import re
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakSet

from dataloader import DataLoader, DataLoaderError, LoaderClosed, MultiplexUnsupported
from dataloader.codec import encode_key

from ..._client.headers import checked_headers
from ..._text import duration, printable
from ...http import RemoteLoader
from ...http._connection import Connection
from ...loadtest._source import simulated_loader
from ...loadtest._target import check_loader, opened
from .._common.errors import CommandError, UsageError
from .._common.options import merge_repeated


@dataclass(frozen=True)
class Target:
    label: str
    """Fit for a report: it holds no password, query or header."""
    factory: Callable[..., Any]
    arguments: Namespace
    _used: WeakSet[DataLoader[Any, Any]] = field(default_factory=WeakSet)

    async def _build(self, options: dict[str, Any]) -> Any:
        made = self.factory(**options)
        made = await made if inspect.isawaitable(made) else made
        if isinstance(made, DataLoader):
            if made in self._used:  # it would open again, with an earlier setting's options
                raise LoaderClosed
            self._used.add(made)
        return made

    @asynccontextmanager
    async def open(self, options: dict[str, Any]) -> AsyncIterator[Any]:
        stack = AsyncExitStack()
        try:
            with _blamed(f"cannot get a loader from {self.label}"):
                async with asyncio.timeout(self.arguments.timeout):
                    loader = await stack.enter_async_context(opened(partial(self._build, options)))
                check_loader(loader, invalidates=self.arguments.invalidations > 0)
            yield loader
        finally:
            try:
                await stack.aclose()
            except Exception as error:  # the measurements are good all the same
                print(f"closing the loader failed: {printable(_describe(error))}", file=sys.stderr)


async def find_target(arguments: Namespace, variants: list[dict[str, Any]], item: Any) -> Target:
    """`item` is what a server is asked for, to see that it answers."""
    text = arguments.target
    if text is None:
        target = _built_in(arguments)
    elif is_url(text):
        target = await _served(arguments, item)
    else:
        return _imported(arguments)
    for options in variants:  # these loaders cost nothing to build, so a bad value is found now
        with _blamed("bad --sweep"):
            target.factory(**options)
    return target


def is_url(text: str | None) -> bool:
    return text is not None and "://" in text


def _built_in(arguments: Namespace) -> Target:
    latency = 0.005 if arguments.latency is None else arguments.latency
    capacity, failure_rate = arguments.capacity or 16, arguments.failure_rate or 0
    label = (
        f"a built-in source ({duration(latency)} a call, {capacity:,} at once,"
        f" {failure_rate * 100:g}% failing)"
    )
    seeds = count(arguments.seed)  # or repeats would share their luck, and hide its spread

    def factory(**options: Any) -> object:
        return simulated_loader(latency, capacity, failure_rate, next(seeds), **options)

    return Target(label, factory, arguments)


async def _served(arguments: Namespace, item: Any) -> Target:
    try:
        headers = checked_headers(merge_repeated(arguments.header), None)
        connection = Connection(arguments.target, None, headers)
        key = encode_key(item)
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    try:
        with suppress(MultiplexUnsupported):  # it answered, and the loader will fall back to GET
            async with asyncio.timeout(arguments.timeout):
                await connection.post([key], lambda record: None)
    except (DataLoaderError, ValueError) as error:
        raise UsageError(str(error)) from None
    except TimeoutError:
        silence = f"silent for {arguments.timeout:g} s (see --timeout)"
        raise UsageError(f"{connection.label} was {silence}") from None
    finally:
        await connection.close()
    factory = partial(RemoteLoader, arguments.target, headers=headers, timeout=arguments.timeout)
    return Target(connection.label, factory, arguments)


def _imported(arguments: Namespace) -> Target:
    text = arguments.target.strip()
    if not re.fullmatch(r"[\w.]+:[^\W\d][\w.]*", text) or ".py:" in text:
        # Not shown: it may be a URL, with a token, that lacks its scheme.
        raise UsageError(
            "TARGET must be module:factory, as in app.loaders:make_users (no .py),"
            " or a URL that starts with http:// or https://"
        )
    sys.path.insert(0, os.getcwd())
    with _blamed(f"cannot import {text}"):
        factory = pkgutil.resolve_name(text)
    if not isinstance(factory, type) and hasattr(factory, "load_many"):
        raise UsageError(f"{text} is a loader: name a function that returns a new one")
    if not callable(factory):
        raise UsageError(f"{text} is {type(factory).__name__}: name a function that makes a loader")
    return Target(text, factory, arguments)


@contextmanager
def _blamed(doing: str) -> Iterator[None]:
    try:
        yield
    except CommandError:
        raise
    except LoaderClosed:
        raise UsageError(f"{doing}: it is closed, and each run needs a new one") from None
    except (Exception, SystemExit) as error:
        hint = " (see --timeout)" if type(error) is TimeoutError and not error.args else ""
        if isinstance(error, TypeError) and "unexpected keyword" in str(error):
            hint = " (--sweep passes its options to the factory as keywords)"
        raise UsageError(f"{doing}: {_describe(error)}{hint}") from None


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
