"""A `nivis serve` process on a loopback port, for one test."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOKEN = "user-token"
ADMIN_TOKEN = "admin-token"
PATIENCE_SECONDS = 60
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Node:
    """Starts with both tokens set, unless `environment` overrides or empties them, and stops with `test`."""

    def __init__(self, test: unittest.TestCase, config: str = "", **environment: str) -> None:
        self.folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "nivis.toml").write_text(config, encoding="utf-8")
        log = self.folder / "log"
        variables = {
            "NIVIS_HTTP": "127.0.0.1:0",
            "NIVIS_STORE": "sqlite:ids.db",
            "NIVIS_TOKEN": TOKEN,
            "NIVIS_ADMIN_TOKEN": ADMIN_TOKEN,
            **environment,
        }
        self.process = subprocess.Popen(
            [Path(os.environ["NIVIS_BIN"]).resolve(), "serve"],
            cwd=self.folder,
            env={name: value for name, value in variables.items() if value},
            stderr=test.enterContext(log.open("w")),
        )
        test.addCleanup(self.stop)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(r"listening for HTTP on (\S+) ", log.read_text())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                test.fail(f"nivis did not start:\n{log.read_text()}")
            time.sleep(0.05)
        self.url = f"http://{found[1]}"

    def ask(self, path: str, body: dict[str, object] | None = None) -> str:
        """A GET, or with `body` a POST, as the administrator."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        )
        with DIRECT.open(request, timeout=PATIENCE_SECONDS) as reply:
            return str(reply.read().decode())

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)


def succeed(
    test: unittest.TestCase, *command: str | Path, stdin: str = "", folder: Path = ROOT
) -> str:
    """Runs a command that must exit with 0, and gives all that it printed."""
    done = subprocess.run(
        command, input=stdin, cwd=folder, capture_output=True, text=True, check=False
    )
    test.assertEqual(done.returncode, 0, done.stdout + done.stderr)
    return done.stdout + done.stderr
