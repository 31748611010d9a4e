"""Only mypy reads this: `Item` and `Value` are inferred everywhere, and never become `Any`.

Each `type: ignore` marks a mistake that must be caught, as strict mypy reports an unused one.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Unpack, assert_type

from dataloader import (
    BatchEvent,
    BlockingLoader,
    DataLoader,
    Emit,
    Limiter,
    LoaderOptions,
    Retry,
    State,
    Update,
    View,
    batched,
)


async def request_names(items: list[int], emit: Emit[int, str]) -> None:
    emit(1, "Ada", ttl=5)
    emit.many({1: "Ada"})
    emit.many([(1, "Ada")])
    emit("1", "Ada")  # type: ignore[arg-type]
    emit(1, None)  # type: ignore[arg-type]


def request_in_thread(items: list[int], emit: Emit[int, str]) -> None: ...


async def request_name(item: int) -> str:
    return "Ada"


def observe(event: BatchEvent) -> None:
    assert_type(event.duration, float | None)


@asynccontextmanager
async def connect() -> AsyncIterator[bytes]:
    yield b"connection"


async def loader_methods() -> None:
    names = DataLoader(request_names)
    assert_type(names, DataLoader[int, str])
    assert_type(await names.load(1), str)
    assert_type(await names.load_many([1]), list[str])
    assert_type(await names.load_many([1], return_exceptions=True), list[str | Exception])
    assert_type(await anext(names.stream([1])), tuple[int, str])
    assert_type(await anext(names.stream([1], return_exceptions=True)), tuple[int, str | Exception])
    assert_type(names.peek(1), str | None)
    assert_type(names.peek(1, 0.5), str | float)
    async with names as entered:
        assert_type(entered, DataLoader[int, str])
    names.load("1")  # type: ignore[arg-type]
    names.prime(1, 2)  # type: ignore[arg-type]


def loader_options(**options: Unpack[LoaderOptions[int, str]]) -> None:
    assert_type(DataLoader(request_names, **options), DataLoader[int, str])
    assert_type(DataLoader(request_in_thread, ttl=5), DataLoader[int, str])
    names = DataLoader(
        request_names,
        group_by=lambda item: assert_type(item, int) % 2,
        key=str,
        on_missing=lambda item: "nobody",
        request_one=request_name,
        max_concurrency=Limiter(2),
        retry=Retry(on=OSError),
        observers=[observe],
    )
    assert_type(names, DataLoader[int, str])
    DataLoader(request_names, ttl="5")  # type: ignore[arg-type]
    DataLoader(request_names, time_to_live=5)  # type: ignore[call-arg]


@batched
async def bare(items: list[int], emit: Emit[int, str]) -> None: ...


@batched()
def plain(items: list[int], emit: Emit[int, str]) -> None: ...


@batched(item_type=int, ttl=5)
async def with_options(items: list[int], emit: Emit[int, str]) -> None: ...


@batched(resource=connect, timeout=5)
async def with_resource(items: list[int], emit: Emit[int, str], connection: bytes) -> None: ...


@batched(resource=connect)  # type: ignore[arg-type]
async def wrong_resource(items: list[int], emit: Emit[int, str], connection: float) -> None: ...


async def decorated() -> None:
    assert_type(await bare(1), str)
    assert_type(await plain(1), str)
    assert_type(await with_options(1), str)
    assert_type(await with_resource(1), str)
    assert_type(await bare.load(1), str)
    assert_type(await bare.load_many([1]), list[str])
    assert_type(await bare.load_many([1], return_exceptions=True), list[str | Exception])
    assert_type(bare.watch([1]), View[int, str])
    async with with_resource as entered:
        assert_type(await entered(1), str)
    with_options("1")  # type: ignore[arg-type]


async def views() -> None:
    async with DataLoader(request_names).watch([1]) as view:
        assert_type(view, View[int, str])
        view.set_items(["1"])  # type: ignore[list-item]
        async for update in view:
            assert_type(update, Update[int, str])
            assert_type(update.item, int)
            assert_type(update.state, State)
            assert_type(update.value, str | None)
            assert_type(update.error, Exception | None)


def blocking() -> None:
    assert_type(BlockingLoader(with_resource), BlockingLoader[int, str])
    with BlockingLoader(DataLoader(request_in_thread)) as names:
        assert_type(names.load(1, timeout=5), str)
        assert_type(names.load_many([1]), list[str])
        assert_type(names.load_many([1], return_exceptions=True), list[str | Exception])
        names.load("1")  # type: ignore[arg-type]
