"""The code in the documentation runs, and its links lead somewhere.

Each `python` block is a script of its own, with TENSORBOARD_URL set to a running source. An
`output` block right after it is what it must print. `<!-- not run: reason -->` on the line
before a block exempts it.
"""

import asyncio
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from dataloader_adapters._demo_source import DemoSource
from tests.commands import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

BLOCK_BODY = r"(?:(?!```).*\n)*"
SCRIPT = re.compile(
    r"^(?P<exemption><!-- not run: \S.* -->\n)?"
    rf"```python\n(?P<code>{BLOCK_BODY})```$"
    rf"(?:\n+```output\n(?P<output>{BLOCK_BODY})```$)?",
    re.MULTILINE,
)
FENCED = re.compile(rf"^```.*\n{BLOCK_BODY}```$", re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def read(page: Path) -> str:
    return page.read_text(encoding="utf-8")


def scripts() -> Iterator[object]:
    for page in PAGES:
        text = read(page)
        for block in SCRIPT.finditer(text):
            if not block["exemption"]:
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(block["code"], block["output"], id=f"{page.name}:{line}")


def anchors(page: Path) -> set[str]:
    """The fragments that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(("code", "output"), list(scripts()))
async def test_script_runs(code: str, output: str | None, tmp_path: Path) -> None:
    script = tmp_path / "snippet.py"
    script.write_text(code, encoding="utf-8")
    async with DemoSource(latency=0) as source:
        printed = await asyncio.to_thread(
            run_python, script, cwd=tmp_path, TENSORBOARD_URL=source.url
        )
    if output is not None:
        assert printed == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_script_is_overlooked(page: Path) -> None:
    """An indented or misspelt fence would otherwise go unrun."""
    text = read(page)
    assert len(SCRIPT.findall(text)) == text.lower().count("```py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page: Path) -> None:
    for path, fragment in RELATIVE_LINK.findall(FENCED.sub("", read(page))):
        target = page.parent / path if path else page
        assert target.exists(), f"{path} does not exist"
        if fragment:
            assert fragment in anchors(target), f"{target.name} has no heading #{fragment}"
