"""The code in the documentation runs, its links lead somewhere, and its reference is whole.

Each `python` block is a script of its own, with TENSORBOARD_URL set to a running source. An
`output` block right after it is what it must print. `<!-- not run: reason -->` on the line
before a block exempts it.
"""

import ast
import asyncio
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

import dataloader
from dataloader._api.options import OPTIONS
from dataloader_adapters._demo_source import DemoSource
from tests.commands import ROOT, run_python

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
RECIPES = ["web", "django", "graphql", "sql", "metered", "embeddings", "testing", "http", "metrics"]

BLOCK_BODY = r"(?:(?!```).*\n)*"
SCRIPT = re.compile(
    r"^(?P<exemption><!-- not run: \S.* -->\n)?"
    rf"```python\n(?P<code>{BLOCK_BODY})```$"
    rf"(?:\n+```output\n(?P<output>{BLOCK_BODY})```$)?",
    re.MULTILINE,
)
FENCED = re.compile(rf"^```.*\n{BLOCK_BODY}```$", re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]*))?\)")

# Members of `Handle` and `RecordedCall` that only the engine and asyncio call.
NOT_FOR_USERS = {"get_loop", "resolve", "reject", "of"}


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
    script = tmp_path / "example.py"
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


def test_the_readme_lists_every_page() -> None:
    index = read(ROOT / "README.md").partition("\n## Documentation\n")[2]
    listed = {ROOT / path for path, _ in RELATIVE_LINK.findall(index)}
    assert set(PAGES) - listed == {ROOT / "README.md"}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_opens_with_a_program_and_its_output(name: str) -> None:
    text = read(ROOT / "docs" / f"{name}.md")
    first = SCRIPT.match(text, text.index("```"))
    assert first
    assert first["output"]
    assert "<!-- not run" not in text[: first.start()]


def names_in_code(text: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", FENCED.sub("", text)))))


def public_members(thing: object) -> set[str]:
    """A class's own methods and fields."""
    names = {*vars(thing), *inspect.get_annotations(thing)} if isinstance(thing, type) else ()
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize(
    ("module", "page"),
    [(dataloader, "reference.md"), (dataloader.testing, "testing.md")],
    ids=["dataloader", "testing"],
)
def test_every_public_name_is_described(module: object, page: str) -> None:
    names = set(module.__all__)
    for name in module.__all__:
        names |= public_members(getattr(module, name))
    assert not names - NOT_FOR_USERS - names_in_code(read(ROOT / "docs" / page))


def test_the_reference_gives_each_options_default() -> None:
    reference = read(ROOT / "docs/reference.md").partition("\n### Loading\n")[0]
    stated = dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", reference, re.MULTILINE))
    assert stated.keys() == OPTIONS.keys()
    for name, option in OPTIONS.items():
        if stated[name].startswith("`"):
            assert ast.literal_eval(stated[name].strip("`")) == option.default, name
        else:
            assert option.default is None, name
