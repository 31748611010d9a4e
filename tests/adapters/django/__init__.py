"""Django's settings are global, so one project serves every test here, with two databases."""

import django
from django.conf import settings


class Router:
    alias = "default"  # the `database` fixture sets it

    def db_for_read(self, model, **hints):
        return Router.alias

    db_for_write = db_for_read


settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={
        "default": {"ENGINE": "django.db.backends.sqlite3"},
        "postgresql": {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": "127.0.0.1",
            "USER": "test",
            "NAME": "django",
        },
    },
    DATABASE_ROUTERS=[Router()],
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    INSTALLED_APPS=["django.contrib.contenttypes", __name__],
    SECRET_KEY="only for tests",
    USE_TZ=False,
)
django.setup()
