"""strawberry-django, with the middleware's scope or the schema extension's."""

import sys

import pytest
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext

from tests.adapters.django import models, schema


@pytest.fixture(params=["middleware", "extension", "both"])
def execute(request, rolled_back, monkeypatch):
    routes = schema.routes(with_extension=request.param != "middleware")
    monkeypatch.setattr(sys.modules[__name__], "urlpatterns", routes, raising=False)
    chain = [] if request.param == "extension" else [f"{schema.__name__}.middleware"]

    def execute(view, query):
        return Client().post(f"/graphql/{view}", {"query": query}, "application/json").json()

    with override_settings(ROOT_URLCONF=__name__, MIDDLEWARE=chain):
        yield execute


@pytest.mark.parametrize("view", ["sync", "async"])
def test_each_level_takes_one_statement(execute, view, rolled_back):
    with CaptureQueriesContext(rolled_back) as sent:
        answer = execute(view, "{ albums { artist { name } tags { name } } }")
    assert len(sent) == 3
    expected = [
        {
            "artist": album.artist and {"name": album.artist.name},
            "tags": list(album.tags.order_by("pk").values("name")),
        }
        for album in models.Album.objects.all()
    ]
    assert answer == {"data": {"albums": expected}}


@pytest.mark.parametrize("execute", ["extension", "both"], indirect=True)
@pytest.mark.parametrize("view", ["sync", "async"])
def test_each_mutation_reads_its_own_write(execute, view):
    fields = [f'{n}: rename(album: 1, name: "{n}") {{ artist {{ name }} }}' for n in "ab"]
    answer = execute(view, f"mutation {{ {' '.join(fields)} }}")
    assert answer == {"data": {n: {"artist": {"name": n}} for n in "ab"}}


@pytest.mark.parametrize("first", ["", "artist { name }"])
def test_a_load_in_a_resolvers_thread_names_the_cure(execute, first):
    errors = execute("async", f"{{ albums {{ {first} artistInAThread {{ name }} }} }}")["errors"]
    for error in errors:
        assert "strawberry.field" in error["message"]
        assert "async def" in error["message"]
