"""Overlapping requests to gunicorn and uvicorn, with `ATOMIC_REQUESTS` and a pool of four."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.adapters.django.models import Album
from tests.adapters.django_servers import SERVERS, serving


@pytest.mark.parametrize("name", SERVERS)
def test_each_request_loads_in_its_own_thread_and_transaction(name, postgresql, tmp_path):
    loaded = {"tags": ["t1", "t0", "t1"], "here": True, "tenant": None}
    albums = [{"tags": list(a.tags.order_by("pk").values("name"))} for a in Album.objects.all()]
    expected = {(f"/write/{n}",): {"name": f"new {n}"} for n in range(50, 60)}
    # Django itself cannot run async views under gevent.
    for kind in ["sync"] if "gevent" in name else ["sync", "async"]:
        expected[(f"/{kind}",)] = loaded
        expected[f"/graphql/{kind}", "{ albums { tags { name } } }"] = {"data": {"albums": albums}}
    requests = [*expected] * 3
    port = postgresql.settings_dict["PORT"]
    with (
        serving(name, "tests.adapters.django.served", port, tmp_path / "log") as fetch,
        ThreadPoolExecutor(8) as clients,
    ):
        answers = clients.map(lambda request: json.loads(fetch(*request)), requests)
        assert list(answers) == [expected[request] for request in requests]
        assert fetch("/async-stream" if name == "uvicorn" else "/sync-stream") == b"t1t0"
