from django.urls import path
from strawberry.django.views import AsyncGraphQLView, GraphQLView

from examples.django_music.schema import schema

urlpatterns = [
    path("sync", GraphQLView.as_view(schema=schema)),
    path("async", AsyncGraphQLView.as_view(schema=schema)),
]
