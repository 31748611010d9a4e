INSTALLED_APPS = ["examples.django_music"]
ROOT_URLCONF = "examples.django_music.urls"
MIDDLEWARE = ["examples.django_music.loaders.middleware"]
ALLOWED_HOSTS = ["testserver"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
