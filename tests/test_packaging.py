"""The project installs with its declared dependencies alone, and works outside the checkout."""

import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import dataloader
from tests.commands import ROOT, run

# pip downloads the build backend and the dependencies.
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A copy of the working tree, so that uncommitted changes are tested too."""
    copy = tmp_path_factory.mktemp("source") / "project"
    ignored = shutil.ignore_patterns(".git", ".venv*", ".*_cache", ".hypothesis", "__pycache__")
    return shutil.copytree(ROOT, copy, ignore=ignored)


@pytest.fixture(scope="module")
def wheel(source: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    dist = tmp_path_factory.mktemp("dist")
    # By way of the source distribution, which this shows to be complete.
    run(sys.executable, "-m", "build", "--outdir", dist, cwd=source)
    (built,) = dist.glob("*.whl")
    return built


def demo_after_installing(requirement: str | Path, folder: Path, **variables: str) -> str:
    """Install into an empty environment and return what its `dataloader demo` prints."""
    environment = folder / "environment"
    venv.create(environment, symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin" / "python")
    run(*pip, "install", "--no-compile", requirement, cwd=folder, **variables)
    return run(environment / "bin" / "dataloader", "demo", cwd=folder).stdout


def test_wheel_holds_two_typed_packages(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    top_level = {name.partition("/")[0] for name in names if ".dist-info/" not in name}
    assert top_level == {"dataloader", "dataloader_adapters"}
    assert {"dataloader/py.typed", "dataloader_adapters/py.typed"} <= set(names)
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_wheel_runs_the_demo(wheel: Path, tmp_path: Path) -> None:
    demo = demo_after_installing(wheel, tmp_path)
    assert "4 POSTs" in demo
    assert ("compiled core" if dataloader.COMPILED else "pure Python") in demo


@pytest.mark.skipif(shutil.which("git") is None, reason="git is not installed")
def test_git_install_with_no_compiler_runs_the_demo(source: Path, tmp_path: Path) -> None:
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "--message", "Snapshot", cwd=source)
    demo = demo_after_installing(f"git+{source.as_uri()}", tmp_path, CC="no-such-compiler")
    assert "4 POSTs" in demo
    assert "pure Python" in demo


@pytest.fixture
def checkout(tmp_path: Path) -> Path:
    """The packages and their build, as they are in this working tree."""
    for name in ("dataloader", "adapters"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "build_core.py", tmp_path)
    return tmp_path


IS_COMPILED = ("-c", "import dataloader; print(dataloader.COMPILED)")


@pytest.mark.skipif(not dataloader.COMPILED, reason="the core is not compiled")
def test_a_stale_build_is_never_used(checkout: Path) -> None:
    assert run(sys.executable, *IS_COMPILED, cwd=checkout).stdout == "True\n"
    forced = run(sys.executable, *IS_COMPILED, cwd=checkout, DATALOADER_NO_EXTENSIONS="1")
    assert (forced.stdout, forced.stderr) == ("False\n", "")
    with (checkout / "dataloader" / "_core" / "table.py").open("a") as source:
        source.write("# changed\n")
    stale = run(sys.executable, *IS_COMPILED, cwd=checkout)
    assert (stale.stdout, "make core" in stale.stderr) == ("False\n", True)


def test_with_no_compiler_the_build_warns_once_and_leaves_nothing(checkout: Path) -> None:
    with (checkout / "dataloader" / "_core" / "table.py").open("a") as source:
        source.write("# changed\n")
    variables = {"CC": "no-such-compiler", "DATALOADER_NO_EXTENSIONS": ""}
    [warning] = run(sys.executable, "build_core.py", cwd=checkout, **variables).stderr.splitlines()
    assert "pure Python" in warning
    after = run(sys.executable, *IS_COMPILED, cwd=checkout)
    assert (after.stdout, after.stderr) == ("False\n", "")
