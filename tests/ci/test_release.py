"""The version, the release's refusals and the check of advisories, in a copy of the working tree."""

import json
import os
import shutil
import subprocess
import tempfile
import tomllib
import unittest
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]


def run(folder: Path, command: str, **variables: str) -> tuple[int, str]:
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


class Release(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.assertEqual(
            run(ROOT, f"git ls-files -z | tar -c --null -T - | tar -xC {self.root}")[0], 0
        )

    def test_a_new_version_leaves_the_old_one_in_no_package_file(self) -> None:
        self.assertEqual(run(self.root, "scripts/version.py"), (0, f"{VERSION}\n"))
        self.assertEqual(run(self.root, "scripts/version.py 77.8.9"), (0, "77.8.9\n"))
        files = "--include={pom.xml,package.json,go.mod,*.toml,*.yaml}"
        left = run(self.root, f"bash -c 'grep -rwF {files} -e {VERSION} -e v{VERSION} .'")
        self.assertEqual(left, (1, ""))
        status, said = run(self.root, "cargo metadata --locked --format-version 1 >/dev/null")
        self.assertEqual(status, 0, said)
        self.assertEqual(run(self.root, "scripts/version.py 1.0")[0], 2)

    def test_package_files_that_disagree_make_no_release(self) -> None:
        for file in (
            "clients/java/nivis-adapters/pom.xml",
            "clients/node/package.json",
            "clients/python/pyproject.toml",
            "deploy/helm/Chart.yaml",
        ):
            path = self.root / file
            path.write_text(path.read_text().replace(VERSION, "77.8.9", 1))
            status, said = run(self.root, "scripts/release --only go out")
            self.assertEqual((status, f"{file} has 77.8.9" in said), (1, True), said)
            shutil.copy(ROOT / file, path)
        self.assertFalse((self.root / "out").exists())

    def test_a_binary_of_another_version_makes_no_release(self) -> None:
        (self.root / "other").write_text("#!/bin/sh\necho nivis 77.8.9\n")
        status, said = run(self.root, "chmod +x other && scripts/release --binary other out")
        self.assertEqual((status, "is nivis 77.8.9, but" in said), (1, True), said)
        self.assertFalse((self.root / "out").exists())

    def test_a_part_that_fails_leaves_none_of_the_others(self) -> None:
        (self.root / "deploy/helm/values.yaml").write_text("[")
        self.assertEqual(run(self.root, "scripts/release --only go,helm out")[0], 1)
        self.assertFalse((self.root / "out").exists())

    def test_bad_arguments_show_the_usage(self) -> None:
        for arguments in "--only jars", "--binary", "--fast 1", "a b":
            status, said = run(self.root, f"scripts/release {arguments}")
            self.assertEqual((status, said[:6]), (2, "usage:"))


class Advisories(unittest.TestCase):
    """The lists are made up, and so is every advisory in them."""

    IN_USE = {
        "npm": "typescript",
        "PyPI": "django",
        "Go": "gorm.io/gorm",
        "Maven": "org.apache.shardingsphere:shardingsphere-jdbc",
    }

    def setUp(self) -> None:
        self.lists = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check(self) -> tuple[int, str]:
        return run(
            ROOT,
            "scripts/checks/advisories --offline",
            NIVIS_ADVISORIES=str(self.lists),
            NIVIS_ADVISORIES_TIMEOUT="300",
        )

    def list_crate(self, name: str) -> None:
        # cargo-deny names the folder after the URL of RustSec.
        folder = self.lists / "advisory-dbs/advisory-db-3157b0e258782691"
        (folder / "crates" / name).mkdir(parents=True)
        (folder / "crates" / name / "RUSTSEC-2020-9999.md").write_text(
            f'```toml\n[advisory]\nid = "RUSTSEC-2020-9999"\npackage = "{name}"\ndate = "2020-01-01"\n'
            "[versions]\npatched = []\n```\n\n# Made up\n\nFor a test.\n"
        )
        commit = "git -c user.name=test -c user.email=test@example.com commit -qm list"
        self.assertEqual(run(folder, f"git init -q && git add . && {commit}")[0], 0)

    def list_package(self, ecosystem: str, name: str) -> None:
        affected = {
            "package": {"ecosystem": ecosystem, "name": name},
            "ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}]}],
        }
        advisory = {"id": f"TEST-{ecosystem}", "modified": "2020-01-01T00:00:00Z"}
        (self.lists / "osv-scanner" / ecosystem).mkdir(parents=True)
        with zipfile.ZipFile(self.lists / "osv-scanner" / ecosystem / "all.zip", "w") as archive:
            archive.writestr("made-up.json", json.dumps(advisory | {"affected": [affected]}))

    def test_lists_that_name_no_dependency_pass(self) -> None:
        self.list_crate("unused")
        for ecosystem in self.IN_USE:
            self.list_package(ecosystem, "stdlib" if ecosystem == "Go" else "unused")
        status, said = self.check()
        self.assertEqual((status, said.count("none known"), "SKIPPED" in said), (0, 2, False), said)

    def test_an_advisory_fails_in_each_ecosystem(self) -> None:
        self.list_crate("itoa")
        for ecosystem, name in self.IN_USE.items():
            self.list_package(ecosystem, name)
        status, said = self.check()
        self.assertEqual((status, said.count("advisories: failed for")), (1, 2), said)
        for advisory in "RUSTSEC-2020-9999", *(f"TEST-{each}" for each in self.IN_USE):
            self.assertIn(advisory, said)

    def test_missing_lists_are_skipped_and_hide_no_advisory_of_another(self) -> None:
        status, said = self.check()
        self.assertEqual(
            (status, said.count("SKIPPED: "), "none known" in said), (0, 2, False), said
        )
        self.list_package("npm", "typescript")
        status, said = self.check()
        self.assertEqual((status, "TEST-npm" in said), (1, True), said)
