"""A small site, for the test client and for real servers."""

import asyncio
import threading
from contextlib import contextmanager
from contextvars import ContextVar

from asgiref.sync import async_to_sync, sync_to_async
from django.db import transaction
from django.http import FileResponse, HttpResponseNotModified, JsonResponse, StreamingHttpResponse
from django.urls import path

from dataloader import DataLoader
from dataloader_adapters.django import by_key, django_middleware, orm_callback
from dataloader_adapters.scope import Loaders, loader
from tests.adapters.django.models import Artist, Tag

tenant = ContextVar("tenant", default=None)
outside_transactions = transaction.non_atomic_requests("postgresql")


class SiteLoaders(Loaders):
    def __init__(self, request):
        self.request = request
        request.scope_made = self

    @loader
    def tags(self):
        return by_key(Tag)

    @loader
    def artists(self):
        async def fetch(ids, emit):
            emit.many(await Artist.objects.ain_bulk(ids))

        return DataLoader(fetch)

    @loader
    def own_artists(self):
        return by_key(Artist)

    @loader
    def places(self):
        @orm_callback
        def fetch(ids, emit):
            emit.many((id, [threading.get_ident(), tenant.get()]) for id in ids)

        return DataLoader(fetch)


@contextmanager
def for_a_tenant(request):
    """It uses the ORM, and resets a variable by its token."""
    token = tenant.set(Tag.objects.get(pk=1).name)
    try:
        with SiteLoaders(request) as loaders:
            yield loaders
    finally:
        tenant.reset(token)
        request.left = True


loaders = django_middleware(SiteLoaders)
tenant_loaders = django_middleware(for_a_tenant)


def sync_only(get_response):
    return lambda request: get_response(request)


def not_modified(get_response):
    """It drops the view's response, as `ConditionalGetMiddleware` may."""

    def middleware(request):
        request.dropped = get_response(request)
        return HttpResponseNotModified()

    return middleware


def loading(get_response):
    def middleware(request):
        request.artist = SiteLoaders.current().own_artists.load(1).result().name
        return get_response(request)

    return middleware


def async_only(get_response):
    async def middleware(request):
        return await get_response(request)

    return middleware


async_only.sync_capable, async_only.async_capable = False, True


def sync_view(request):
    scope = SiteLoaders.current()
    later = [scope.tags.load(id) for id in (1, 2, 1)]
    thread, seen = scope.places.load(0).result()
    names = [each.result().name for each in later]
    return JsonResponse({"tags": names, "here": thread == threading.get_ident(), "tenant": seen})


@outside_transactions
async def async_view(request):
    scope = SiteLoaders.current()
    *tags, _ = await asyncio.gather(*map(scope.tags.load, (1, 2, 1)), scope.artists.load(1))
    thread, seen = await scope.places.load(0)
    here = thread == await sync_to_async(threading.get_ident)()
    return JsonResponse({"tags": [tag.name for tag in tags], "here": here, "tenant": seen})


@outside_transactions
async def threaded_view(request):
    def load():
        return SiteLoaders.current().tags.load(1).result().name

    def load_in_own_scope():
        with SiteLoaders(request):
            return load()

    try:
        return JsonResponse({"name": await sync_to_async(load)()})
    except RuntimeError as error:
        return JsonResponse({"name": await sync_to_async(load_in_own_scope)(), "error": str(error)})


def bridged_view(request):
    return async_to_sync(async_view)(request)


def write(request, id):
    """It loads what it never commits."""
    Tag.objects.create(id=id, name=f"new {id}")
    tags = SiteLoaders.current().tags
    later = tags.load(id)
    Tag.objects.count()  # under gevent, other requests run while this waits
    name = later.result().name
    transaction.set_rollback(True, "postgresql")
    return JsonResponse({"name": name})


def sync_stream(request):
    return StreamingHttpResponse(SiteLoaders.current().tags.load(id).result().name for id in (1, 2))


@outside_transactions
async def async_stream(request):
    await SiteLoaders.current().tags.load(1)

    async def names():
        for id in (1, 2):
            yield (await SiteLoaders.current().tags.load(id)).name

    return StreamingHttpResponse(names())


@outside_transactions
async def wait_for_ever(request):
    await SiteLoaders.current().tags.load(1)
    request.scope["waiting"].set_result(request)
    await asyncio.Future()


urlpatterns = [
    path("sync", sync_view),
    path("async", async_view),
    path("threaded", threaded_view),
    path("bridged", bridged_view),
    path("write/<int:id>", write),
    path("sync-stream", sync_stream),
    path("async-stream", async_stream),
    path("wait", wait_for_ever),
    path("file", lambda request: FileResponse(open(__file__, "rb"))),  # noqa: SIM115
    path("fail", lambda request: SiteLoaders.current().tags.load(99).result()),
]
