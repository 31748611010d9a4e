"""The graphene-django program in docs/django.md, and the benchmark beside it."""

import importlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import graphene
import pytest
from django.db import connection
from django.test import Client, RequestFactory
from django.test.utils import CaptureQueriesContext
from django.utils.functional import SimpleLazyObject

from tests.adapters.django_servers import SERVERS, serving
from tests.adapters.sql.conftest import postgresql_url as postgresql_url
from tests.commands import ROOT

SITE = "tests_graphene.django_site"
ALBUMS = "{ albums { title artist { name } } }"
PAGES = """query($after: String) { albums { artist { albums(first: 1, after: $after) {
    edges { cursor node { title } } pageInfo { hasNextPage endCursor } } } } }"""


@pytest.fixture(scope="module")
def program(postgresql_url):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSTGRESQL_PORT", str(urlsplit(postgresql_url).port))
        site = importlib.import_module(SITE)
    importlib.import_module("examples.django_music.models").create_data()
    yield site
    connection.close()


@pytest.fixture
def albums(program):
    rows = program.Album.objects.select_related("artist")
    return {"albums": [{"title": row.title, "artist": {"name": row.artist.name}} for row in rows]}


def ask(query, **variables):
    """The answer's data, and how many statements it took."""
    body = {"query": query, "variables": variables}
    with CaptureQueriesContext(connection) as sent:
        answer = Client().post("/graphql", body, content_type="application/json").json()
    assert "errors" not in answer
    return answer["data"], sum("SELECT" in each["sql"] for each in sent)


@pytest.mark.parametrize(("options", "statements"), [({}, 5), ({"max_batch_size": 500}, 2)])
def test_albums_with_their_artists(program, albums, monkeypatch, options, statements):
    by_key = program.by_key
    monkeypatch.setattr(program, "by_key", lambda queryset: by_key(queryset, **options))
    assert ask(ALBUMS) == (albums, statements)


@pytest.mark.parametrize("name", SERVERS)
def test_overlapping_requests_to_a_real_server(program, albums, name, tmp_path):
    with (
        serving(name, SITE, program.DATABASE["PORT"], tmp_path / "log") as fetch,
        ThreadPoolExecutor(4) as clients,
    ):
        answers = clients.map(lambda _: json.loads(fetch("/graphql", ALBUMS)), range(8))
        assert list(answers) == [{"data": albums}] * 8


def test_graphene_djangos_debug_middleware_passes_loads_on(program, albums):
    from graphene_django.debug import DjangoDebugMiddleware

    view = program.GraphQLView.as_view(
        **program.view.view_initkwargs | {"middleware": [DjangoDebugMiddleware()]}
    )
    request = RequestFactory().post("/", {"query": ALBUMS}, content_type="application/json")
    try:
        assert json.loads(program.loaders_middleware(view)(request).content) == {"data": albums}
    finally:
        request.django_debug.disable_instrumentation()


def test_a_connection_is_paged_for_every_parent_at_once(program):
    data, statements = ask(PAGES)
    first = data["albums"][0]["artist"]["albums"]
    assert (first["edges"][0]["node"], statements) == ({"title": "Album 001"}, 1 + 4 + 4)
    assert first["pageInfo"] == {"hasNextPage": True, "endCursor": first["edges"][0]["cursor"]}
    data, _ = ask(PAGES, after=first["pageInfo"]["endCursor"])
    second = data["albums"][0]["artist"]["albums"]
    assert [edge["node"]["title"] for edge in second["edges"]] == ["Album 205"]
    assert not second["pageInfo"]["hasNextPage"]


def test_the_benchmarks_contenders_give_the_same_answers():
    command = [sys.executable, "-m", "benchmarks.django_graphene", "--rounds", "1"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "| ours, default | 5 |" in result.stdout


@pytest.mark.parametrize("kinds", ["album album", "artist artist", "album artist", "dict", "lazy"])
def test_ids_and_type_checks_are_those_of_the_stock_executor(program, kinds):
    album, artist = program.Album(pk=1), program.Artist(pk=2)
    values = {
        "album": [album],
        "artist": [artist],
        "dict": [{"pk": 3}],
        "lazy": [SimpleLazyObject(lambda: album), SimpleLazyObject(lambda: artist)],
    }
    rows = [row for kind in kinds.split() for row in values[kind]]

    class Record(program.DjangoObjectType):
        class Meta:
            model, fields, skip_registry = program.Album, ("id",), True

    class Query(graphene.ObjectType):
        records = graphene.List(Record, resolver=lambda root, info: rows)

    execute = graphene.Schema(Query).execute
    ours = execute("{ records { id } }", execution_context_class=program.BatchingExecutor)
    assert ours.formatted == execute("{ records { id } }").formatted
    assert (ours.errors is None) == (kinds == "album album")
