"""The site of `views`, on PostgreSQL with a small pool, for a real server to import."""

import os

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.db import connections

from tests.adapters.django import Router, schema, views

Router.alias = "postgresql"
connections.settings["postgresql"].update(
    PORT=os.environ["POSTGRESQL_PORT"],
    ATOMIC_REQUESTS=True,
    OPTIONS={"pool": {"min_size": 1, "max_size": 4}},
)
settings.ROOT_URLCONF = __name__
settings.MIDDLEWARE = [f"{views.__name__}.loaders"]
urlpatterns = [*views.urlpatterns, *schema.routes(with_extension=True)]
wsgi, asgi = WSGIHandler(), ASGIHandler()
