"""Projects with settings of their own, each in its own process."""

import sys

from tests.commands import ROOT, run, run_python

USERS_TESTS = """
import pytest
from examples.django_music.loaders import MusicLoaders
from examples.django_music.models import Album, Artist

@pytest.fixture
def album(db):
    return Album.objects.create(title="Blue", artist=Artist.objects.create(name="Joni"))

@pytest.mark.parametrize("view", ["/sync", "/async"])
def test_a_view(client, album, django_assert_num_queries, view):
    query = "{ albums { artist { name } } }"
    with django_assert_num_queries(2):
        response = client.post(view, {"query": query}, "application/json")
    assert response.json() == {"data": {"albums": [{"artist": {"name": "Joni"}}]}}

def test_a_loader(album):
    with MusicLoaders() as loaders:
        assert loaders.album_counts.load(album.artist_id).result() == 1
"""


def test_the_example_takes_one_statement_for_each_loader():
    printed = run_python("-m", "examples.django_music", cwd=ROOT).splitlines()
    assert printed[1].startswith("/sync: 347 albums in 4 statements")
    assert printed[3].startswith("/async: 347 albums in 4 statements")
    assert printed[2] == printed[4]


def test_loaders_see_the_rows_of_pytest_djangos_fixtures(tmp_path):
    (tmp_path / "test_music.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "--ds=examples.django_music.settings"]
    assert "3 passed" in run(*command, cwd=tmp_path, PYTHONPATH=str(ROOT)).stdout


def test_under_gevent_a_blocking_loader_is_refused_and_a_plain_with_works():
    program = """if True:
        from gevent import monkey
        monkey.patch_all()
        import django
        django.setup()
        from dataloader import BlockingLoader
        from dataloader_adapters.django import by_key
        from examples.django_music.models import Artist, create_data
        create_data()
        try:
            BlockingLoader(by_key(Artist)).load(1)
        except RuntimeError as error:
            print("gevent" in str(error))
        with by_key(Artist) as artists:
            print(artists.load(1).result().name, Artist.objects.count())
    """
    printed = run_python(
        "-c", program, cwd=ROOT, DJANGO_SETTINGS_MODULE="examples.django_music.settings"
    )
    assert printed == "True\nArtist 1 275\n"
