"""Run a program as a user would, in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# A developer's own settings must not change what the programs under test do or import.
NOT_INHERITED = (
    "DATALOADER_",
    "PYTEST_",
    "PYTHONPATH",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_WORK_TREE",
)


def run(*command: str | Path, cwd: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    """Fail, showing the output, unless the command succeeds."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
    inherited["DATALOADER_NO_EXTENSIONS"] = os.environ.get("DATALOADER_NO_EXTENSIONS", "")
    result = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}\n{result.stderr}"
    return result


def run_python(*arguments: str | Path, cwd: Path, **variables: str) -> str:
    """Return the standard output, failing on any warning or traceback."""
    result = run(sys.executable, "-W", "error", *arguments, cwd=cwd, **variables)
    # An error in a destructor or a forgotten task is only printed; the exit status stays 0.
    assert "Traceback" not in result.stderr, result.stderr
    assert "Warning" not in result.stderr, result.stderr
    return result.stdout
