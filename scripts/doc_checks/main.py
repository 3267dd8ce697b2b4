"""Checks the manual against the program. Run it through scripts/checks/docs."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import commands
import configs
import copies
import examples
import prose
from pages import ROOT, Page, Problem
from sandbox import Sandbox


class Tally:
    def __init__(self) -> None:
        self.passed: Counter[str] = Counter()
        self.failures = 0

    @contextmanager
    def check(self, subject: str, place: str) -> Iterator[None]:
        try:
            yield
            self.passed[subject] += 1
        except Problem as problem:
            print(f"FAILED {place}: {problem}", flush=True)
            self.failures += 1


def check_prose(nivis: Path, page: Page, tally: Tally) -> None:
    for place, target in prose.links(page):
        with tally.check("links", place):
            prose.check_link(page, target)
    for place, mention in prose.mentions(page):
        with tally.check("commands named in text", place):
            prose.check_mention(nivis, mention)


def check_copies(page: Page, tally: Tally) -> None:
    for block in page.blocks:
        if block.origin:
            with tally.check("excerpts", block.place):
                copies.check_excerpt(block)
    if original := copies.original(page):
        with tally.check("translations", str(page.path.relative_to(ROOT))):
            copies.check_translation(page, original)


def check_blocks(nivis: Path, page: Page, tally: Tally) -> None:
    """Follows a page from top to bottom in one folder, as a reader would."""
    with Sandbox(nivis) as sandbox:
        for index, block in enumerate(page.blocks):
            if block.excuse:
                print(f"not run {block.place}: {block.excuse}")
            elif configs.is_config(block):
                with tally.check("configurations", block.place):
                    configs.check_config(nivis, block)
                    configs.configure(sandbox, page.blocks[: index + 1])
            elif block.language in commands.LANGUAGES:
                given = block.given
                for command, shown in commands.commands(block):
                    local = commands.runnable(command)
                    if not local:
                        print(f"not run {block.place}: {command}")
                        continue
                    is_whole = local.count(" | ") == command.count(" | ")
                    with tally.check("commands", block.place):
                        sandbox.require(given)
                        commands.check_command(sandbox, local, shown if is_whole else "")
                    given = ""


def check_examples(nivis: Path, pages: list[Page], tally: Tally) -> None:
    found = [(p, b) for p in pages for b in p.blocks if b.language == "rust" and not b.excuse]
    if not found:
        return
    with tempfile.TemporaryDirectory() as folder, tally.check("build", "Rust"):
        program = examples.build([block for _, block in found], Path(folder))
        for number, (page, block) in enumerate(found):
            with tally.check("Rust examples", block.place):
                examples.check_example(nivis, program, number, page, block)


def main() -> int:
    if not os.environ.get("NIVIS_DOCS_ISOLATED"):
        sys.exit("Run scripts/checks/docs, which keeps the examples from reaching any other server")
    nivis = Path(os.environ["NIVIS_BIN"]).resolve(strict=True)
    paths = [Path(name).resolve() for name in sys.argv[1:]]
    folders = (
        ".",
        "docs",
        "examples",
        "examples/shop",
        "clients/go",
        "clients/node",
        "clients/python",
    )
    manual = sorted(p for folder in folders for p in (ROOT / folder).glob("*.md"))
    pages = [Page.read(p) for p in paths or manual]
    tally = Tally()
    for page in pages:
        check_prose(nivis, page, tally)
        check_copies(page, tally)
        check_blocks(nivis, page, tally)
    check_examples(nivis, pages, tally)
    passed = ", ".join(f"{count} {subject}" for subject, count in tally.passed.items())
    print(f"docs: {len(pages)} pages; passed: {passed}; failed: {tally.failures}")
    return 1 if tally.failures or not tally.passed else 0


if __name__ == "__main__":
    sys.exit(main())
