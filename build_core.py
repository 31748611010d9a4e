"""Compiles the hot modules: each `.py` file that has a `.pxd` beside it, and each `.c` file.

`python build_core.py` brings a checkout's build up to date, and compiles only what has changed.
Given a folder, it builds there for a wheel. Without a C compiler it warns and builds nothing.
"""

import os
import shutil
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any
from zlib import crc32

ROOT = Path(__file__).resolve().parent
PACKAGES = (ROOT / "dataloader", ROOT / "adapters" / "dataloader_adapters")
SUFFIX = EXTENSION_SUFFIXES[0]
FOLDER = Path("dataloader", "_compiled", SUFFIX.split(".")[1])
FUTURE = ROOT / "dataloader" / "_core" / "_future.c"
# Its `.pxd` stands in for the module.
NOT_COMPILED = ROOT / "dataloader" / "_base" / "primitives.py"

# The engine's threads rely on the GIL, and the C future on the versions that CI tests.
CAN_COMPILE = sys.implementation.name == "cpython" and not sysconfig.get_config_var(
    "Py_GIL_DISABLED"
)
HAS_C_FUTURE = sys.version_info < (3, 15)

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # the annotations are for mypy, and the `.pxd` files for Cython
    "auto_pickle": False,
    "nonecheck": True,  # an error, not a crash, from a subclass that skips `__init__`
}
FLAGS = [] if os.name == "nt" else ["-O2", "-g0", "-Werror=incompatible-pointer-types"]


def build(target: Path, *, for_checkout: bool) -> None:
    if not CAN_COMPILE or os.environ.get("DATALOADER_NO_EXTENSIONS", "") not in ("", "0"):
        return
    declarations = sorted(path for package in PACKAGES for path in package.rglob("*.pxd"))
    modules = [path.with_suffix(".py") for path in declarations]
    modules = [path for path in modules if path != NOT_COMPILED]
    modules += [path for path in PACKAGES[0].rglob("*.c") if path != FUTURE or HAS_C_FUTURE]
    listing = target / "sources"
    before = set(listing.read_text().splitlines()) if listing.exists() else set()
    now = {path: _fingerprint(path) for path in (*modules, *declarations, ROOT / "build_core.py")}
    changed = {path for path, line in now.items() if line not in before}
    if not changed <= set(modules) or len(before) != len(now):  # the layouts may have changed
        shutil.rmtree(target, ignore_errors=True)
        changed = set(modules)
    target.mkdir(parents=True, exist_ok=True)
    if changed:  # until it has finished, so that no interrupted build passes for a current one
        lines = (f"0 {line.split()[1]}" if path in changed else line for path, line in now.items())
        listing.write_text("".join(f"{line}\n" for line in lines))
    try:
        with ProcessPoolExecutor() as pool:
            longest_first = sorted(changed, key=lambda path: -path.stat().st_size)
            list(pool.map(_compile, longest_first, [target] * len(changed)))
    except NoCompiler as error:
        shutil.rmtree(target)
        print(f"warning: dataloader-engine will run as pure Python: {error}", file=sys.stderr)
        return
    listing.write_text("".join(f"{line}\n" for line in now.values()) if for_checkout else "")


class NoCompiler(Exception):
    pass


def _fingerprint(path: Path) -> str:
    return f"{crc32(path.read_bytes())} {path.relative_to(ROOT).as_posix()}"


def _compile(source: Path, target: Path) -> None:
    from Cython.Build import cythonize
    from setuptools import Distribution, Extension
    from setuptools.errors import CCompilerError, ExecError, PlatformError

    home = next(package.parent for package in PACKAGES if source.is_relative_to(package))
    name = ".".join(source.relative_to(home).with_suffix("").parts)
    os.chdir(home)  # so that tracebacks name no folder of the machine that built it
    extension = Extension(name, [str(source.relative_to(home))], extra_compile_args=FLAGS)
    with tempfile.TemporaryDirectory() as scratch:
        options: dict[str, Any] = {"quiet": True, "include_path": [str(ROOT), str(home)]}
        extensions = cythonize(  # type: ignore[no-untyped-call]
            [extension], build_dir=scratch, compiler_directives=DIRECTIVES, **options
        )
        command: Any = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
        command.build_lib = command.build_temp = scratch
        command.ensure_finalized()
        try:
            command.run()
        except (CCompilerError, ExecError, PlatformError) as error:
            raise NoCompiler(f"compiling failed ({error})") from None
        binary = target / f"{name}{SUFFIX}"
        binary.unlink(missing_ok=True)  # a running program keeps the old one
        shutil.copy(command.get_ext_fullpath(name), binary)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        build(Path(sys.argv[1]) / FOLDER, for_checkout=False)
    else:
        build(ROOT / FOLDER, for_checkout=True)
