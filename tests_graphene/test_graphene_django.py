"""The graphene-django program in docs/django.md, and the benchmark beside it."""

import re
import subprocess
import sys
import types
from pathlib import Path

import django
import pytest
from django.conf import settings
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

ROOT = Path(__file__).parent.parent
ALBUMS = "{ albums { title artist { name } } }"
PAGES = """query($after: String) { albums { artist { albums(first: 1, after: $after) {
    edges { cursor node { title } } pageInfo { hasNextPage endCursor } } } } }"""


@pytest.fixture(scope="module")
def models():
    settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        INSTALLED_APPS=["examples.django_music"],
        MIDDLEWARE=["documented.loaders_middleware"],
        ROOT_URLCONF="documented",
        ALLOWED_HOSTS=["testserver"],
    )
    django.setup()
    from examples.django_music import models

    models.create_data()
    return models


@pytest.fixture(scope="module")
def program(models):
    page = (ROOT / "docs/django.md").read_text(encoding="utf-8")
    module = sys.modules["documented"] = types.ModuleType("documented")
    exec(re.search(r"```python\n(import graphene\n.*?)```", page, re.DOTALL)[1], vars(module))
    return module


def ask(query, **variables):
    """The answer's data, and how many statements it took."""
    body = {"query": query, "variables": variables}
    with CaptureQueriesContext(connection) as sent:
        answer = Client().post("/graphql", body, content_type="application/json").json()
    assert "errors" not in answer
    return answer["data"], len(sent)


@pytest.mark.parametrize(("options", "statements"), [({}, 5), ({"max_batch_size": 500}, 2)])
def test_albums_with_their_artists(program, models, monkeypatch, options, statements):
    by_key = program.by_key
    monkeypatch.setattr(program, "by_key", lambda queryset: by_key(queryset, **options))
    albums = models.Album.objects.select_related("artist")
    expected = [{"title": each.title, "artist": {"name": each.artist.name}} for each in albums]
    assert ask(ALBUMS) == ({"albums": expected}, statements)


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
