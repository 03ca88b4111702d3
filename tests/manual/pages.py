"""Reads the manual's pages, for the test_manual.py of each suite."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TUTORIALS = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorials/*.md"))]

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page: Path, *languages: str) -> list[str]:
    return [text for language, text in FENCED.findall(page.read_text()) if language in languages]


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link within the project."""
    text = re.sub(r"`[^`]*`", "code", prose(page))
    targets = [target.partition("#") for target in re.findall(r"\]\((?!https?:)([^)]+)\)", text)]
    return [(page.parent / path if path else page, anchor) for path, _, anchor in targets]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_part_of(block: str, source: Path) -> bool:
    """Whether the file has these very lines, at any one indentation."""
    text = "\n" + source.read_text()
    return any("\n" + textwrap.indent(block, " " * depth) in text for depth in range(9))


@dataclass
class Transcript:
    """A `console` block: a command, and what its ranks print in any order."""

    words: list[str]
    output: list[str]

    def __str__(self) -> str:
        return next(Path(word).stem for word in self.words if re.search(r"\.py$|/\d\d_", word))

    @property
    def suite(self) -> str:
        """The tests that have what it needs."""
        if any(word.startswith("examples/pytorch/") for word in self.words):
            return "torch"
        if "python" in self.words:
            return "python"
        return "cli" if "cpu" in self.words else "gpu"

    def check(self, device: str = "cpu", build: Path = ROOT / "build/default") -> None:
        """Runs the command on that device, with this Python and the programs of that build."""
        here = {
            "cpu": [device],
            "python": [sys.executable],
            "symmem": [sys.executable, "-m", "symmem"],
        }
        words = [word.replace("build/default", str(build)) for word in self.words]
        command = [new for word in words for new in here.get(word, [word])]
        # Unbuffered, Python writes a line in two parts, and the ranks' lines would mix.
        environment = os.environ | {"PYTHONUNBUFFERED": ""}
        result = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=240
        )
        assert result.returncode == 0, result.stderr
        assert sorted(result.stdout.splitlines()) == sorted(self.output), result.stdout


def transcripts(suite: str) -> list[Transcript]:
    texts = [block.splitlines() for page in TUTORIALS for block in blocks(page, "console")]
    found = [Transcript(shlex.split(first.removeprefix("$ ")), rest) for first, *rest in texts]
    chosen = [transcript for transcript in found if transcript.suite == suite]
    assert chosen, f"the manual has no command for the suite {suite}"
    return chosen
