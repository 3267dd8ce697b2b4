"""The scripts that run the checks, each tried in a scratch repository."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Scratch(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.root / "scripts/checks").mkdir(parents=True)
        (self.root / ".ci").mkdir()

    def copy(self, *paths: str) -> None:
        for path in paths:
            shutil.copy(ROOT / path, self.root / path)

    def shell(self, command: str) -> subprocess.CompletedProcess[str]:
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.root)}
        return subprocess.run(
            command, shell=True, cwd=self.root, env=environment, capture_output=True, text=True
        )


class Baseline(Scratch):
    def setUp(self) -> None:
        super().setUp()
        self.copy("scripts/baseline", "scripts/baseline-binary", "scripts/checks/semver")
        self.commit = self.shell(
            "git init -q && git -c user.name=a -c user.email=a@b commit -qm Start --allow-empty"
            " && git rev-parse HEAD"
        ).stdout

    def test_a_commit_of_this_clone_is_printed(self) -> None:
        (self.root / ".ci/baseline").write_text(f"# A comment.\n\n{self.commit}")
        done = self.shell("scripts/baseline")
        self.assertEqual((done.returncode, done.stdout), (0, self.commit))

    def test_anything_else_fails_every_script_that_needs_the_baseline(self) -> None:
        for text in ["", "# A comment.\n", "HEAD", "1" * 40, self.commit * 2]:
            (self.root / ".ci/baseline").write_text(text)
            for script in ["baseline", "baseline-binary", "checks/semver"]:
                with self.subTest(text=text, script=script):
                    done = self.shell(f"scripts/{script}")
                    self.assertEqual((done.returncode, done.stdout), (1, ""))
                    self.assertIn(".ci/baseline", done.stderr)


class LastLines(Scratch):
    def run_with(self, **checks: str) -> tuple[int, list[str]]:
        """The status of .ci/run with these checks, and what it prints after the last of them."""
        self.copy(".ci/run")
        steps = {"lint": "", "test": ""} | {f"checks/{name}": s for name, s in checks.items()}
        for name, script in steps.items():
            (self.root / "scripts" / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.root / "scripts" / name).chmod(0o755)
        done = self.shell(".ci/run")
        return done.returncode, done.stdout.rpartition("<== ")[2].splitlines()[1:]

    def test_every_skip_is_repeated_with_its_step(self) -> None:
        status, lines = self.run_with(a="echo SKIPPED: one; echo SKIPPED: two >&2", b="echo fine")
        self.assertEqual(status, 0)
        self.assertEqual(lines[:-1], [f"SKIPPED in scripts/checks/a: {n}" for n in ["one", "two"]])
        self.assertIn("2 skipped", lines[-1])

    def test_a_failure_stops_no_later_step_and_hides_no_skip(self) -> None:
        self.assertEqual(
            self.run_with(a="exit 3", b="echo SKIPPED: one"),
            (1, ["SKIPPED in scripts/checks/b: one", "FAILED: scripts/checks/a"]),
        )
