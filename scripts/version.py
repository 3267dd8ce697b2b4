#!/usr/bin/env python3
"""Prints the version of nivis, or fails if two files disagree. Given a version, sets it first."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Each pattern matches the text just before a version, in at least one of its files.
PLACES = [
    ("Cargo.toml", r'^version = "'),
    ("Cargo.toml", r'^nivis.*version = "='),
    ("Cargo.lock", r'^name = "nivis[\w-]*"\nversion = "'),
    (
        "clients/java/**/pom.xml examples/shop/pom.xml docs/*.md",
        r"<artifactId>nivis[\w-]*</artifactId>\s*<version>",
    ),
    ("README*.md docs/*.md", r"dev\.nivis:[\w-]+:"),
    ("clients/python/pyproject.toml", r'^version = "'),
    ("clients/node/package*.json", r'"name": "nivis",\s*"version": "'),
    ("clients/node/README.md", r"npm install \./nivis-"),
    (
        "clients/go/README.md clients/go/examples/go.mod bench/clients/go/go.mod"
        " tests/conformance/drivers/go/go.mod docs/installing.md",
        r"nivis\.internal/nivis[@ ]v",
    ),
    ("deploy/helm/Chart.yaml", r"^(?:version|appVersion): "),
    ("deploy/kubernetes.yaml docs/installing.md", r"(?:localhost|example\.com)/nivis:"),
]
VERSION = r"\d+\.\d+\.\d+"


def places() -> Iterator[tuple[Path, re.Pattern[str]]]:
    for globs, before in PLACES:
        pattern = re.compile(rf"({before})({VERSION}(?:-[\w.]+)?)", re.MULTILINE)
        paths = [path for glob in globs.split() for path in sorted(ROOT.glob(glob))]
        found = [path for path in paths if pattern.search(path.read_text("utf-8"))]
        if not found:
            sys.exit(f"No version was found in {globs}; it should follow {before}")
        yield from ((path, pattern) for path in found)


def agreed() -> str:
    found = [
        (path.relative_to(ROOT), match[2])
        for path, pattern in places()
        for match in pattern.finditer(path.read_text("utf-8"))
    ]
    source, version = found[0]
    if others := [f"{path} has {other}" for path, other in found if other != version]:
        sys.exit(
            f"{source} has the version {version}, but {', '.join(others)}.\n"
            f"Set one everywhere with: scripts/version.py {version}"
        )
    return version


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("new", nargs="?", metavar="X.Y.Z")
    if new := parser.parse_args().new:
        if not re.fullmatch(VERSION, new):
            parser.error(f"{new} is not three numbers, which alone every package format takes")
        for path, pattern in list(places()):
            path.write_text(pattern.sub(rf"\g<1>{new}", path.read_text("utf-8")), "utf-8")
    print(agreed())


if __name__ == "__main__":
    main()
