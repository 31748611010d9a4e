"""The public names are a promise: adding or removing one means editing this file."""

import importlib
import pkgutil
from pathlib import Path

import pytest

import dataloader
import dataloader_adapters
from tests.commands import ROOT, run_python

PUBLIC_NAMES = {
    "dataloader": [
        "BatchEvent",
        "BlockingLoader",
        "Breaker",
        "COMPILED",
        "ContractError",
        "DataLoader",
        "DataLoaderError",
        "Emit",
        "Handle",
        "Limiter",
        "LoadCycle",
        "LoaderClosed",
        "LoaderOptions",
        "MultiplexUnsupported",
        "NotFound",
        "Overloaded",
        "Rate",
        "Retry",
        "RetryAfter",
        "SourceDown",
        "State",
        "Stats",
        "StoreError",
        "Update",
        "View",
        "batched",
    ],
    "dataloader.codec": ["Codec", "decode", "decode_key", "encode", "encode_key"],
    "dataloader.stores": [
        "CacheInfo",
        "Entry",
        "Lease",
        "Store",
        "copy",
        "invalidate",
        "list_caches",
        "move",
        "register",
        "remove",
    ],
    "dataloader.testing": ["Calls", "RecordedCall", "clear_all", "record"],
    "dataloader_adapters.aiodataloader": ["DataLoader"],
    "dataloader_adapters.cli": ["main"],
    "dataloader_adapters.codecs": ["array", "typed"],
    "dataloader_adapters.django": [
        "Page",
        "Slice",
        "aggregate",
        "by_foreign_key",
        "by_key",
        "by_relationship",
        "django_middleware",
        "orm_callback",
        "paged",
    ],
    "dataloader_adapters.http": ["RemoteLoader", "aiohttp_routes", "asgi_app"],
    "dataloader_adapters.graphql": ["BatchingExecutor", "mutation_middleware", "per_event"],
    "dataloader_adapters.loadtest": [
        "Capacity",
        "Replay",
        "Report",
        "Thresholds",
        "Workload",
        "find_max_rate",
        "run",
    ],
    "dataloader_adapters.opentelemetry": ["instrument"],
    "dataloader_adapters.prometheus": ["instrument"],
    "dataloader_adapters.redis": ["RedisStore"],
    "dataloader_adapters.sqlalchemy": [
        "Page",
        "SharedSession",
        "Slice",
        "aggregate",
        "by_foreign_key",
        "by_key",
        "by_relationship",
        "exclusive",
        "paged",
    ],
    "dataloader_adapters.scope": ["ASGIMiddleware", "Loaders", "aiohttp_middleware", "loader"],
    "dataloader_adapters.sqlite": ["SQLiteStore"],
    "dataloader_adapters.strawberry": ["BatchingExecutor", "loaders_extension"],
    "dataloader_adapters.tensorboard": [
        "Point",
        "Series",
        "TensorBoard",
        "TensorBoardError",
        "read_scalars",
    ],
}

HEAVY = {"aiohttp", "argparse", "dataloader_adapters", "msgpack", "redis", "rich", "sqlite3"}


@pytest.mark.parametrize("module_name", PUBLIC_NAMES)
def test_exports_are_pinned(module_name: str) -> None:
    module = importlib.import_module(module_name)
    assert sorted(module.__all__) == PUBLIC_NAMES[module_name]
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_every_adapter_is_pinned() -> None:
    adapters = {
        f"dataloader_adapters.{module.name}"
        for module in pkgutil.iter_modules(dataloader_adapters.__path__)
        if not module.name.startswith("_")
    }
    assert adapters == {name for name in PUBLIC_NAMES if name.startswith("dataloader_adapters")}


def test_the_reference_covers_every_name() -> None:
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in dataloader.__all__ if f"`{name}" not in reference] == []


def test_importing_the_engine_loads_nothing_heavy(tmp_path: Path) -> None:
    modules = run_python("-c", "import sys, dataloader; print(*sys.modules)", cwd=tmp_path)
    packages = {module.partition(".")[0] for module in modules.split()}
    assert "dataloader" in packages
    assert packages & HEAVY == set()
