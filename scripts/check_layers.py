"""Fails if the top-level modules of a crate, given by its source folder, use each other in a circle."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path


def code(file: Path) -> str:
    return re.sub(r"//.*", "", file.read_text())


def uses(source: Path) -> dict[str, set[str]]:
    """For each top-level module, the others that it names."""
    files = [file for file in source.rglob("*.rs") if file != source / "lib.rs"]
    module_of = {file: file.relative_to(source).parts[0].removesuffix(".rs") for file in files}
    homes = {module: module for module in module_of.values()}
    # `crate::Name` means the module from which lib.rs re-exports that name.
    for module, names in re.findall(
        r"use (?:self::|crate::)?(\w+)::([^;]+);", code(source / "lib.rs")
    ):
        if module in homes:
            homes |= {
                name: module for name in re.findall(r"\b\w+\b(?!::)", names) if name not in homes
            }
    graph: dict[str, set[str]] = {module: set() for module in module_of.values()}
    for file, module in module_of.items():
        depth = len(file.relative_to(source).parts) - (file.name == "mod.rs")
        paths = re.findall(
            rf"(?<![\w:])(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*\}};)", code(file)
        )
        names = [name for path in paths for name in re.findall(r"\w+", path)]
        graph[module] |= {homes[name] for name in names if name in homes} - {module}
    return graph


def main() -> None:
    for source in sys.argv[1:]:
        try:
            order = list(TopologicalSorter(uses(Path(source))).static_order())
        except CycleError as circle:
            sys.exit(f"layers: a circle in {source}: {' uses '.join(reversed(circle.args[1]))}")
        print(f"layers: {source}, lowest first: {', '.join(order)}")


main()
