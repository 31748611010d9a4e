"""Imports run one way, those for typing and for Cython too."""

import ast
import graphlib
import re

import pytest

from tests.commands import ROOT

BELOW_DISPATCH = {"_dispatch", "_runtime", "_core", "_base", "errors"}
MAY_IMPORT = {
    "_compiled": set(),
    "errors": set(),
    "_base": {"errors"},
    "_core": {"_base", "errors"},
    "_runtime": {"_core", "_base", "errors"},
    "_dispatch": BELOW_DISPATCH,
    "codec": {"errors"},
    "stores": {"codec", "_runtime", "_base", "errors"},
    "_requests": BELOW_DISPATCH,
    "_views": BELOW_DISPATCH,
    "_tier": BELOW_DISPATCH | {"stores", "codec"},
    "_api": BELOW_DISPATCH | {"_requests", "_views", "_tier", "stores", "codec", "_compiled"},
    "testing": BELOW_DISPATCH | {"_api"},
}
PUBLIC = {"dataloader"} | {
    f"dataloader.{name}" for name in ("codec", "errors", "stores", "testing")
}


def modules_in(folder):
    files = {}
    for path in folder.rglob("*.py"):
        name = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
        files[name.removesuffix(".__init__")] = path
    return files


ENGINE = modules_in(ROOT / "dataloader")
ADAPTERS = modules_in(ROOT / "adapters" / "dataloader_adapters")


def imports_of(path):
    source = path.read_text(encoding="utf-8")
    if path.with_suffix(".pxd").exists():
        declarations = path.with_suffix(".pxd").read_text(encoding="utf-8")
        lines = re.findall(r"^from \S+ cimport .*", declarations, re.MULTILINE)
        source += "\n".join(lines).replace(" cimport ", " import ")
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level:
            assert path not in ENGINE.values(), f"{path} has a relative import"
        elif isinstance(node, ast.ImportFrom):
            names = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {name if name in ENGINE else node.module for name in names}
    return {name for name in found if name.partition(".")[0].startswith("dataloader")}


def layer_of(module):
    return module.partition(".")[2].partition(".")[0]


@pytest.mark.parametrize("layer", sorted({layer_of(module) for module in ENGINE} - {""}))
def test_a_layer_imports_only_those_below_it(layer):
    wrong = [
        (module, imported)
        for module, path in ENGINE.items()
        if layer_of(module) == layer
        for imported in imports_of(path)
        if layer_of(imported) not in MAY_IMPORT[layer] | {layer}
    ]
    assert wrong == []


def test_no_modules_import_each_other():
    graph = {module: imports_of(path) for module, path in ENGINE.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(ENGINE)


def test_adapters_use_only_public_modules():
    used = {name for path in ADAPTERS.values() for name in imports_of(path)}
    assert {name for name in used if not name.startswith("dataloader_adapters")} <= PUBLIC


def test_the_drawing_of_the_phases_is_the_table_in_the_code():
    from dataloader._dispatch.job import MOVES

    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([A-Z]+)` \|.*\|(.*)\|$", page, re.MULTILINE)
    shown = {phase.lower(): set(re.findall(r"`(\w+)`", nexts.lower())) for phase, nexts in rows}
    assert shown == {phase: set(nexts) for phase, nexts in MOVES.items()}
