"""Sends one query to each view, on generated data, and counts its statements."""

import os

import django
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

QUERY = "{ albums { title artist { name albumCount albums(first: 1) { title } } } }"


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "examples.django_music.settings"
    django.setup()
    from examples.django_music.models import create_data  # models need the settings first

    create_data()
    print(QUERY)
    for view in "/sync", "/async":
        with CaptureQueriesContext(connection) as statements:
            response = Client().post(view, {"query": QUERY}, content_type="application/json")
        albums = response.json()["data"]["albums"]
        print(f"{view}: {len(albums)} albums in {len(statements)} statements, ending with")
        print(f"  {albums[-1]}")


if __name__ == "__main__":
    main()
