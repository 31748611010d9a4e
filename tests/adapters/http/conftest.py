from functools import partial

import pytest

from . import servers


@pytest.fixture(params=["aiohttp", "uvicorn"])
def serve(request):
    return partial(servers.serve, request.param)


@pytest.fixture(params=[True, False], ids=["post", "get"])
def multiplex(request):
    return request.param
