"""Which thread and connection an `@orm_callback` gets, and who tidies up after it."""

import asyncio
import functools
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from uuid import uuid4

import pytest
from asgiref.sync import ThreadSensitiveContext, async_to_sync, sync_to_async
from django.db import OperationalError, connections, transaction

from dataloader import BlockingLoader, DataLoader, NotFound, batched
from dataloader_adapters.django import by_key, orm_callback
from dataloader_adapters.django._callback import _workers
from tests.adapters.django import Router
from tests.adapters.django.kit import load
from tests.adapters.django.models import Tag

BACKEND = "SELECT pg_backend_pid()"


def scalar(sql):
    with connections[Router.alias].cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


@orm_callback
def answer(queries, emit):
    emit.many((sql, scalar(sql)) for sql in queries)


@orm_callback
def name_thread(items, emit):
    emit.many((item, threading.current_thread()) for item in items)


@contextmanager
def configured(connection, **changes):
    """Every thread's connection shares one dictionary of settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in changes.items():
            patch.setitem(connection.settings_dict, name, value)
        yield


def test_it_sees_the_requests_uncommitted_rows_and_leaves_its_transaction_open(rolled_back):
    Tag.objects.create(id=50)
    assert load(DataLoader(answer), ["SELECT max(id) FROM django_tag"]) == [50]
    assert Tag.objects.filter(id=50).exists()


def test_under_a_plain_with_it_runs_in_the_callers_thread_and_may_load():
    @orm_callback
    def outer(ids, emit):
        emit.many(zip(ids, inner.load_many(ids).result(), strict=True))

    with DataLoader(name_thread) as inner, DataLoader(outer) as loader:
        assert loader.load(1).result() is threading.current_thread()


def test_it_leaves_a_requests_connection_open_between_batches(postgresql):
    first = load(DataLoader(answer), [BACKEND])
    assert load(DataLoader(answer), [BACKEND]) == first == [scalar(BACKEND)]


async def test_under_asgi_it_runs_in_the_requests_own_thread():
    async def request():
        async with ThreadSensitiveContext(), DataLoader(name_thread) as threads:
            assert await threads.load(1) is await sync_to_async(threading.current_thread)()
            return await threads.load(1)

    one, other = await asyncio.gather(request(), request())
    assert one is not other


def test_it_marks_request_one_and_batched_functions_too():
    threads = batched(name_thread)

    @async_to_sync
    async def view():
        here = orm_callback(lambda id: threading.current_thread())
        async with DataLoader(name_thread, request_one=here, multiplex=False) as singly:
            return [await singly.load(1), await threads(1)]

    assert view() == [threading.current_thread()] * 2


def test_an_error_that_a_future_refuses_still_reaches_the_caller():
    [error] = load(DataLoader(orm_callback(lambda ids, emit: next(iter(())))), [1])
    assert isinstance(error.__cause__, StopIteration)


def test_only_a_plain_function_is_marked():
    async def already_async(ids, emit): ...

    def generator(ids, emit):
        yield

    with pytest.raises(TypeError, match="needs no mark"):
        orm_callback(already_async)
    with pytest.raises(TypeError, match="not yield"):
        orm_callback(generator)


@pytest.mark.parametrize("health_checks", [False, True])
def test_a_blocking_loader_recovers_from_a_dropped_connection(postgresql, health_checks):
    _workers.cache_clear()  # no idle threads from other tests, each with a connection to make
    with BlockingLoader(DataLoader(answer, max_cache_size=0)) as answers:
        with configured(postgresql, CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=health_checks):
            backend = answers.load(BACKEND)
            kept = [answers.load(BACKEND) for _ in range(9)]
            assert backend in kept
            for each in {backend, *kept}:
                assert scalar(f"SELECT pg_terminate_backend({each}, 5000)")
        found = [answers.load_many([f"SELECT {n}"], return_exceptions=True)[0] for n in range(20)]
    failures = [each for each in found if isinstance(each, OperationalError)]
    assert len(failures) <= (0 if health_checks else len({backend, *kept}))
    assert found[-1] == 19


@pytest.mark.parametrize("caller", ["blocking", "async view", "no request"])
def test_callbacks_give_their_connections_back_to_the_pool(postgresql, caller):
    async def view(sql):
        async with DataLoader(answer) as answers:
            return await answers.load(sql)

    def request(sql):
        if caller == "blocking":
            with BlockingLoader(DataLoader(answer)) as answers:
                return answers.load(sql)
        return async_to_sync(view)(sql) if caller == "async view" else asyncio.run(view(sql))

    with configured(postgresql, OPTIONS={"pool": {"min_size": 1, "max_size": 1, "timeout": 10}}):
        try:
            for n in range(3):
                assert request(f"SELECT {n}") == scalar(f"SELECT {n}") == n
                postgresql.close()  # as the end of a request does
        finally:
            postgresql.close_pool()


async def test_a_scripts_own_connection_is_left_as_it_is(postgresql):
    backend = await sync_to_async(scalar)(BACKEND)
    try:
        async with DataLoader(answer) as answers:
            assert await answers.load(BACKEND) == await sync_to_async(scalar)(BACKEND) == backend
    finally:
        await sync_to_async(connections.close_all)()


def test_a_blocking_loader_does_not_see_uncommitted_rows(postgresql):
    with transaction.atomic("postgresql"), BlockingLoader(DataLoader(answer)) as answers:
        Tag.objects.create(id=50)
        assert answers.load("SELECT max(id) FROM django_tag") == 4
        transaction.set_rollback(True, "postgresql")


def test_a_requests_loader_never_stores_what_its_transaction_may_roll_back(rolled_back):
    codec = SimpleNamespace(encode=lambda tag: b"%d" % tag.pk, decode=lambda pk: Tag(int(pk)))
    options = {"name": "tags", "store": f"memory://{uuid4()}", "ttl": 60, "missing_ttl": 60}
    Tag.objects.create(id=50)
    Tag.objects.filter(id=1).delete()
    for hits in (0, 2):
        loader = by_key(Tag, codec=codec, store_timeout=30, **options)
        inserted, deleted = load(loader, [50, 1])
        assert (type(inserted), deleted, loader.stats().store_hits) == (NotFound, Tag(1), hits)


def test_callbacks_behind_blocking_loaders_run_together_and_may_nest():
    together = threading.Barrier(20, timeout=30)

    @orm_callback
    def outer(ids, emit):
        together.wait()
        emit(ids[0], inner.load(ids[0]))

    with (
        BlockingLoader(DataLoader(name_thread)) as inner,
        BlockingLoader(DataLoader(outer, max_batch_size=1, max_concurrency=20)) as loader,
    ):
        assert len(loader.load_many(range(20))) == 20


async def on_the_async_orm(ids, emit):
    emit(ids[0], await sync_to_async(str)(ids[0]))


@orm_callback
def marked(ids, emit):
    emit(ids[0], str(ids[0]))


@pytest.mark.parametrize("callback", [on_the_async_orm, marked])
@pytest.mark.parametrize("server", ["wsgi", "asgi", "asgi behind sync middleware"])
def test_a_loader_built_in_one_request_serves_the_next(callback, server):
    shared = functools.cache(lambda: DataLoader(callback))

    async def view(n):
        return await shared().load(n)

    async def request(n):
        async with ThreadSensitiveContext():
            return await (view if server == "asgi" else sync_to_async(async_to_sync(view)))(n)

    async def serve():
        return [await asyncio.create_task(request(n)) for n in range(3)]

    answers = [*map(async_to_sync(view), range(3))] if server == "wsgi" else asyncio.run(serve())
    assert answers == ["0", "1", "2"]


@pytest.mark.parametrize("callback", [on_the_async_orm, marked])
async def test_a_blocking_loader_built_in_a_sync_view_does_not_wait_for_that_view(callback):
    def view():
        with BlockingLoader(DataLoader(callback)) as loader:
            return loader.load(1, timeout=10)

    async with ThreadSensitiveContext():
        assert await sync_to_async(view)() == "1"
