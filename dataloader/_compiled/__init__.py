"""Picks the compiled modules or their Python sources, once, before any of them is imported.

The build puts the binaries in a folder here for each kind of interpreter. Beside their sources they
would always win, even when out of date. They share C layouts, so all are used or none.
"""

import os
import sys
import warnings
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from zlib import crc32

_SUFFIX = EXTENSION_SUFFIXES[0]
_HERE = os.path.dirname(__file__)
_FOLDER = os.path.join(_HERE, _SUFFIX.split(".")[1])


class _Finder:
    def __init__(self) -> None:
        names = (name for name in os.listdir(_FOLDER) if name.endswith(_SUFFIX))
        self._files = {name.removesuffix(_SUFFIX): os.path.join(_FOLDER, name) for name in names}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self._files[name]) if name in self._files else None


def _is_usable() -> bool:
    if os.environ.get("DATALOADER_NO_EXTENSIONS", "") not in ("", "0"):
        return False
    try:
        # The build writes it last. It lists a checkout's sources, and is empty in a wheel.
        with open(os.path.join(_FOLDER, "sources"), encoding="utf-8") as listing:
            sources = [line.split() for line in listing]
    except OSError:
        return False
    if all(_checksum(path) == checksum for checksum, path in sources):
        return True
    warnings.warn(
        "dataloader's sources have changed since they were compiled, so it runs as pure Python: "
        "run `make core`",
        RuntimeWarning,
        stacklevel=1,
    )
    return False


def _checksum(path: str) -> str | None:
    try:
        with open(os.path.join(_HERE, "..", "..", path), "rb") as source:
            return str(crc32(source.read()))
    except FileNotFoundError:
        return None


def _start_using() -> bool:
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    try:
        import_module("dataloader._base.counters")
    except ImportError:  # they serve one interpreter in a process, and mod_wsgi starts several
        sys.meta_path.remove(finder)
        return False
    return True


COMPILED: bool = _is_usable() and _start_using()
