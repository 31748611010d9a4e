"""Every program in examples/ runs."""

from pathlib import Path

import pytest

from tests.commands import ROOT, run_python


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs(example: Path, tmp_path: Path) -> None:
    assert run_python(example, cwd=tmp_path).strip()
