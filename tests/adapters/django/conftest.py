"""Each test runs on SQLite and on PostgreSQL, which hold the catalog's rows."""

from urllib.parse import urlsplit

import psycopg
import pytest
from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.db import connections, transaction

from tests.adapters.django import Router
from tests.adapters.django.kit import insert
from tests.adapters.sql.catalog import ROWS
from tests.adapters.sql.conftest import postgresql_url as postgresql_url

NOCASE = "CREATE COLLATION nocase (provider=icu, locale='und-u-ks-level2', deterministic=false)"


def create_tables(alias):
    Router.alias = alias
    with connections[alias].schema_editor() as editor:
        if alias == "postgresql":
            editor.execute(NOCASE)
        for model in apps.get_models():
            editor.create_model(model)
        # Django adds an index for LIKE, which PostgreSQL refuses under that collation.
        editor.deferred_sql = [each for each in editor.deferred_sql if "_like" not in str(each)]
    for table, rows in ROWS.items():
        insert(table, rows)
    connections[alias].close()
    return alias


@pytest.fixture(scope="session")
def sqlite_alias(tmp_path_factory, django_db_blocker):
    connections.settings["default"]["NAME"] = str(tmp_path_factory.mktemp("django") / "test.db")
    with django_db_blocker.unblock():
        return create_tables("default")


@pytest.fixture(scope="session")
def postgresql_alias(postgresql_url, django_db_blocker):
    with psycopg.connect(postgresql_url.replace("+asyncpg", ""), autocommit=True) as connection:
        connection.execute("CREATE DATABASE django")
    connections.settings["postgresql"]["PORT"] = urlsplit(postgresql_url).port
    with django_db_blocker.unblock():
        return create_tables("postgresql")


def connected(alias, blocker):
    Router.alias = alias
    ContentType.objects.clear_cache()
    with blocker.unblock():
        yield connections[alias]
        connections.close_all()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, django_db_blocker):
    """This thread's connection. What a test commits, it must take back."""
    yield from connected(request.getfixturevalue(f"{request.param}_alias"), django_db_blocker)


@pytest.fixture
def postgresql(postgresql_alias, django_db_blocker):
    yield from connected(postgresql_alias, django_db_blocker)


@pytest.fixture
def rolled_back(database):
    with transaction.atomic(using=database.alias):
        yield database
        transaction.set_rollback(True, using=database.alias)
