"""A Django project whose GraphQL API needs no callback: `python -m examples.django_music`."""
