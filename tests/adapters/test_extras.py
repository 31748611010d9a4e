import importlib
import sys

import pytest


@pytest.mark.parametrize(
    ("extra", "package"), [("opentelemetry", "opentelemetry"), ("prometheus", "prometheus_client")]
)
def test_a_missing_extra_is_named(monkeypatch, extra, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"dataloader_adapters.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf"dataloader-engine\[{extra}\]"):
        importlib.import_module(f"dataloader_adapters.{extra}")


@pytest.mark.parametrize("extra", ["opentelemetry", "prometheus"])
def test_only_a_loader_is_instrumented(extra):
    with pytest.raises(TypeError, match="takes a DataLoader, not function"):
        importlib.import_module(f"dataloader_adapters.{extra}").instrument(lambda items, emit: None)
