"""One `nivis` binary, run in a scratch folder on a SQLite file."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE_S = 90
TOKEN, ADMIN_TOKEN = "user-token", "admin-token"
# A generator of each sort that the built-in ones lack, and one that is soon used up.
CONFIG = """
[generators]
tickets = { kind = "segment", prefix = "T", check_digit = "damm" }
invoices = { kind = "serial", pattern = "INV-{key}-{seq:6}" }
tiny = { kind = "serial", pattern = "X{seq:1}" }

[server]
auto_create = true
"""


@dataclass
class Node:
    """The loopback ports of a running server. The HTTP port serves gRPC too."""

    http: int
    resp: int


class Program:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.environment = {"HOME": str(folder), "TZ": "UTC"}
        self.write("nivis.toml", CONFIG)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, encoding="utf-8")

    def run(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [str(self.binary), *arguments],
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE_S,
        )

    @contextmanager
    def serve(self) -> Iterator[Node]:
        """A server with both tokens set."""
        log = self.folder / "log"
        command = [str(self.binary), "serve", "--http", "127.0.0.1:0", "--resp", "127.0.0.1:0"]
        tokens = {"NIVIS_TOKEN": TOKEN, "NIVIS_ADMIN_TOKEN": ADMIN_TOKEN}
        with log.open("w") as stderr:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment | tokens, stderr=stderr
            )
        try:
            deadline = time.monotonic() + PATIENCE_S
            announcement = r"listening for (\w+) on 127\.0\.0\.1:(\d+)\s"
            while "HTTP" not in (ports := dict(re.findall(announcement, log.read_text()))):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield Node(int(ports["HTTP"]), int(ports["RESP"]))
        finally:
            process.kill()
            process.wait()
