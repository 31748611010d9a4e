"""The graphene-django program in docs/django.md, on the PostgreSQL at POSTGRESQL_PORT."""

import os
import re
from pathlib import Path

import django
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application

DATABASE = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": "127.0.0.1",
    "PORT": os.environ["POSTGRESQL_PORT"],
    "USER": "test",
    "NAME": "postgres",
    "ATOMIC_REQUESTS": True,
}
settings.configure(
    DATABASES={"default": DATABASE},
    INSTALLED_APPS=["examples.django_music"],
    MIDDLEWARE=[f"{__name__}.loaders_middleware"],
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["testserver", "127.0.0.1"],
)
django.setup()
PAGE = (Path(__file__).parent.parent / "docs/django.md").read_text(encoding="utf-8")
exec(re.search(r"```python\n(import graphene\n.*?)```", PAGE, re.DOTALL)[1])
wsgi, asgi = get_wsgi_application(), get_asgi_application()
