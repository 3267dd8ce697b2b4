"""Checks that copied text still matches its original: excerpts of files, and translations."""

import re
import textwrap
from itertools import zip_longest

from pages import ROOT, Block, Page, Problem

GAP = re.compile(r"^ *…\n", re.MULTILINE)
COMMENT = re.compile(r"(?:^|\s+)(?:#|//|--) .*", re.MULTILINE)


def check_excerpt(block: Block) -> None:
    """Each piece between lines of `…` stands in the file, after the piece before it."""
    path = ROOT / block.origin
    if not path.is_file():
        raise Problem(f"{block.origin}: the project has no such file")
    lines = path.read_text(encoding="utf-8").splitlines()
    for piece in GAP.split(block.text):
        wanted = bare(piece.splitlines())
        for start in range(len(lines)):
            if bare(lines[start : start + len(wanted)]) == wanted:
                lines = lines[start + len(wanted) :]
                break
        else:
            raise Problem(f"{block.origin} no longer has these lines; copy them again:\n{piece}")


def bare(lines: list[str]) -> list[str]:
    """The lines without their common indentation, or their comments, which may be translated."""
    code = "".join(COMMENT.sub("", line) + "\n" for line in lines)
    return textwrap.dedent(code).splitlines()


def original(page: Page) -> Page | None:
    """The page that this one translates, if it is a translation."""
    name = page.path.name.replace(".zh-CN.", ".")
    return Page.read(page.path.with_name(name)) if name != page.path.name else None


def check_translation(page: Page, source: Page) -> None:
    if outline(page) != outline(source):
        raise Problem(f"its headings differ from those of {source.path.name}; change both pages")
    for ours, theirs in zip_longest(page.blocks, source.blocks):
        if not (ours and theirs):
            raise Problem(f"the block at {(ours or theirs).place} is in only one of the two pages")
        if bare(ours.text.splitlines()) != bare(theirs.text.splitlines()):
            raise Problem(f"the blocks at {ours.place} and {theirs.place} differ; change both")


def outline(page: Page) -> list[str]:
    return re.findall(r"^#+ ", page.prose, re.MULTILINE)
