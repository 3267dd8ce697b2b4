"""Splits a Markdown page into its prose and its code blocks."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

BLOCK = re.compile(
    r"(?:^ *<!-- (?P<note>given|not run|from):\s(?P<detail>(?:(?!-->).)*?) *-->\s*?)?"
    r"^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


class Problem(Exception):
    """Something that a page says is not so."""


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    given: str
    """Shell commands that make what the example takes for granted."""
    excuse: str
    """Why the example cannot be run."""
    origin: str
    """The file of the project that it is cut from."""


@dataclass(frozen=True)
class Page:
    path: Path
    prose: str
    """The text outside code blocks, on its original lines."""
    blocks: list[Block]

    @staticmethod
    def read(path: Path) -> "Page":
        text = path.read_text(encoding="utf-8")
        blocks = [
            Block(
                place=place(path, text, found.start("language")),
                language=found["language"],
                text=textwrap.dedent(found["text"]),
                given=found["detail"] if found["note"] == "given" else "",
                excuse=found["detail"] if found["note"] == "not run" else "",
                origin=found["detail"] if found["note"] == "from" else "",
            )
            for found in BLOCK.finditer(text)
        ]
        return Page(path, BLOCK.sub(lambda found: "\n" * found[0].count("\n"), text), blocks)


def place(path: Path, text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    return f"{path.relative_to(ROOT)}:{line}"
