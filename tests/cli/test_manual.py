"""The manual's links and code. The Python and PyTorch suites run the commands that need them."""

import re
from pathlib import Path

import pytest
from command import BUILD

import pages
from pages import PAGES, ROOT, TUTORIALS, Transcript

SOURCE_FOLDERS = "benchmarks cli cmake examples include integrations python scripts src tests"


def name(page: Path) -> str:
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page: Path) -> None:
    for target, anchor in pages.links(page):
        assert target.exists()
        assert not anchor or anchor in pages.anchors(target), target


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_files_that_a_page_names_exist(page: Path) -> None:
    folders = "|".join(SOURCE_FOLDERS.split())
    named = re.findall(rf"`((?:{folders})/[\w./-]+)[` ]", pages.prose(page))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page() -> None:
    listed = {target.resolve() for target, _ in pages.links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - listed == set()


def test_the_pages_that_the_code_names_exist() -> None:
    files = [*ROOT.iterdir(), *(f for d in SOURCE_FOLDERS.split() for f in (ROOT / d).rglob("*"))]
    texts = (file.read_text(errors="replace") for file in files if file.is_file())
    named = {path for text in texts for path in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", TUTORIALS, ids=name)
def test_the_code_shown_is_that_of_a_linked_example(page: Path) -> None:
    linked = [target.resolve() for target, _ in pages.links(page) if target.is_file()]
    examples = [file for file in linked if file.is_relative_to(ROOT / "examples")]
    assert pages.blocks(page, "console")
    for block in pages.blocks(page, "cpp", "python"):
        assert any(pages.is_part_of(block, example) for example in examples), block


@pytest.mark.parametrize("transcript", pages.transcripts("cli"), ids=str)
def test_a_command_prints_what_the_page_shows(transcript: Transcript) -> None:
    transcript.check(build=BUILD)
