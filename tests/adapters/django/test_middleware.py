"""`django_middleware`, through Django's own WSGI and ASGI handlers."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from asgiref.sync import async_to_sync
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse
from django.test import AsyncClient, Client, RequestFactory, override_settings
from django.test.utils import CaptureQueriesContext

from dataloader import LoaderClosed, NotFound
from dataloader_adapters.django import django_middleware
from tests.adapters.django import views
from tests.adapters.django.models import Tag
from tests.adapters.django.views import SiteLoaders

pytestmark = pytest.mark.usefixtures("postgresql")
CHAINS = [
    "loaders",
    "sync_only loaders",
    "loaders sync_only",
    "async_only loaders",
    "loaders async_only",
    "async_only sync_only loaders sync_only async_only",
]


def site(chain="loaders"):
    middleware = [f"{views.__name__}.{name}" for name in chain.split()]
    return override_settings(ROOT_URLCONF=views.__name__, MIDDLEWARE=middleware)


def recording(handler):
    """The handler, with `request` set to the one that it serves."""

    class Request(handler.request_class):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            handler.request = self

    handler.request_class = Request
    return handler


def wsgi(path):
    handler = recording(WSGIHandler())
    response = handler(RequestFactory().get(path).environ, lambda status, headers: None)
    try:
        return handler.request, b"".join(response)
    finally:
        response.close()


async def call_asgi(path, disconnection, **scope):
    handler, chunks = recording(ASGIHandler()), []
    messages = [{"type": "http.request"}]

    async def receive():
        if messages:
            return messages.pop()
        await disconnection
        return {"type": "http.disconnect"}

    async def send(message):
        chunks.append(message.get("body", b""))

    await handler({"type": "http", "method": "GET", "path": path, **scope}, receive, send)
    return handler.request, b"".join(chunks)


def asgi(path):
    async def serve():
        return await call_asgi(path, asyncio.Future())

    return asyncio.run(serve())


def assert_closed(request):
    with pytest.raises(LoaderClosed):
        request.scope_made.tags.load(1)
    with pytest.raises(LookupError):
        SiteLoaders.current()


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("view", ["sync", "async", "bridged"])
@pytest.mark.parametrize("server", [wsgi, asgi])
def test_a_view_loads_in_its_requests_thread(server, view, chain):
    with site(chain):
        request, body = server(f"/{view}")
    assert json.loads(body) == {"tags": ["t1", "t0", "t1"], "here": True, "tenant": None}
    assert_closed(request)


@pytest.mark.parametrize("chain", ["tenant_loaders", "tenant_loaders sync_only"])
@pytest.mark.parametrize("view", ["sync", "async"])
@pytest.mark.parametrize("server", [wsgi, asgi])
def test_a_factory_may_be_a_context_manager_that_uses_the_orm(server, view, chain):
    with site(chain):
        request, body = server(f"/{view}")
    assert (json.loads(body)["tenant"], request.left, views.tenant.get()) == ("t1", True, None)


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.parametrize("chain", ["tenant_loaders", "tenant_loaders sync_only"])
@pytest.mark.parametrize("view", ["sync-stream", "async-stream"])
@pytest.mark.parametrize("server", [wsgi, asgi])
def test_the_scope_lasts_until_a_stream_ends(server, view, chain):
    with site(chain):
        request, body = server(f"/{view}")
    assert (body, request.left) == (b"t1t0", True)
    assert_closed(request)


@pytest.mark.parametrize("path", ["/sync", "/async", "/nowhere"])
@pytest.mark.parametrize("server", [wsgi, asgi])
def test_a_later_middleware_can_load(server, path):
    with site("loaders loading"):
        request, body = server(path)
    assert (request.artist, b"Server Error" in body) == ("n8", False)


@pytest.mark.parametrize("server", [wsgi, asgi])
def test_an_async_views_thread_is_told_to_use_a_scope_of_its_own(server):
    with site():
        answer = json.loads(server("/threaded")[1])
    assert answer["name"] == "t1"
    assert "a scope of its own" in answer["error"]


def test_a_stream_that_is_never_read_closes_the_scope():
    with site("tenant_loaders"):
        response = Client().get("/sync-stream")
        assert not hasattr(response.wsgi_request, "left")
        response.close()
    assert response.wsgi_request.left


def test_a_file_can_still_be_sent_by_the_server():
    with site():
        response = WSGIHandler().get_response(RequestFactory().get("/file"))
        assert response.file_to_stream.name == views.__file__
        response.close()


@pytest.mark.parametrize("chain", ["tenant_loaders", "tenant_loaders sync_only"])
def test_a_disconnection_closes_the_scope(chain):
    async def serve():
        waiting = asyncio.Future()
        request, _ = await call_asgi("/wait", waiting, waiting=waiting)
        return request

    with site(chain):
        request = asyncio.run(serve())
    assert request.left
    assert_closed(request)


def test_an_error_that_passes_through_closes_the_scope():
    request = RequestFactory().get("/fail")
    with site(), override_settings(DEBUG_PROPAGATE_EXCEPTIONS=True), pytest.raises(NotFound):
        WSGIHandler().get_response(request)
    assert_closed(request)


@pytest.mark.parametrize("server", [wsgi, asgi])
def test_loads_see_what_an_atomic_request_wrote(server, postgresql, monkeypatch):
    monkeypatch.setitem(postgresql.settings_dict, "ATOMIC_REQUESTS", True)
    with site():
        assert json.loads(server("/write/50")[1]) == {"name": "new 50"}
    assert not Tag.objects.filter(id=50).exists()


@pytest.mark.parametrize(("view", "statements"), [("sync", 1), ("async", 2)])
@pytest.mark.parametrize("client", [Client().get, async_to_sync(AsyncClient().get)])
def test_a_test_clients_statements_are_counted(client, view, statements, postgresql):
    with site(), CaptureQueriesContext(postgresql) as sent:
        assert client(f"/{view}").json()["here"]
    assert len(sent) == statements


def test_a_factory_that_cannot_work_is_named():
    @asynccontextmanager
    async def only_async(request):
        yield SiteLoaders(request)

    with pytest.raises(TypeError, match="factory must be a plain function"):
        django_middleware("app.loaders.AppLoaders")
    for factory, cure in (only_async, "@contextmanager"), (lambda request: 7, "a Loaders instance"):
        with pytest.raises(TypeError, match=cure):
            django_middleware(factory)(HttpResponse)(RequestFactory().get("/"))


@pytest.mark.parametrize("view", ["sync-stream", "async-stream"])
@pytest.mark.parametrize("server", [wsgi, asgi])
def test_a_stream_that_an_earlier_middleware_replaces_closes_the_scope(server, view):
    with site("not_modified tenant_loaders"):
        request, body = server(f"/{view}")
    assert (body, request.left) == (b"", True)
    assert_closed(request)
