"""What the tests of deploy/ share: folders, ports, certificates, processes and requests."""

import http.client
import os
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import textwrap
import time
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from serving import ROOT, succeed

PATIENCE_SECONDS = 180
IS_ROOT = os.geteuid() == 0
IS_LONG = bool(os.environ.get("NIVIS_LONG"))


def scratch(test: unittest.TestCase) -> Path:
    """A temporary folder that other users can enter."""
    folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
    folder.chmod(0o755)
    return folder


def public_copy(test: unittest.TestCase, variable: str = "NIVIS_BIN") -> Path:
    """The program that a variable names, where other users can run it."""
    return Path(shutil.copy(os.environ[variable], scratch(test) / "nivis"))


def as_user(user: int, group: int | None = None) -> dict[str, Any]:
    """Arguments for a subprocess. Only root can change the user."""
    return {"user": user, "group": group or user, "extra_groups": []} if IS_ROOT else {}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def skip(test: unittest.TestCase, what: str) -> None:
    print(f"\nSKIPPED: {what}", flush=True)
    test.skipTest(what)


def blocks(page: str, heading: str) -> list[str]:
    """The code blocks of a section of a page in docs/."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    found = re.findall(r"^ *```\w+\n(.*?)^ *```$", section, re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in found]


def certify(test: unittest.TestCase, folder: Path, *names: str) -> None:
    """Writes tls.crt and tls.key for these names, from ca.crt, which it makes if need be."""
    new = "openssl req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    if not (folder / "ca.crt").exists():
        authority = f"{new} -subj /CN=authority -keyout ca.key -out ca.crt"
        succeed(test, *authority.split(), folder=folder)
    leaf = (
        f"{new} -subj /CN=nivis -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key"
        f" -addext basicConstraints=CA:FALSE -addext subjectAltName={','.join(names)}"
    )
    succeed(test, *leaf.split(), folder=folder)


def wait_for(what: str, is_done: Callable[[], object], log: Callable[[], str] = str) -> None:
    """A connection that fails counts as not yet."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            if is_done():
                return
        except OSError:
            pass
        time.sleep(0.05)
    raise AssertionError(f"waited in vain for {what}\n{log()}")


class Process:
    """Runs until it is stopped, or the test ends."""

    def __init__(
        self, test: unittest.TestCase, command: Sequence[str | Path], **options: Any
    ) -> None:
        self.output = scratch(test) / "output"
        with self.output.open("w") as output:
            self.child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )
        test.addCleanup(self.stop)

    def log(self) -> str:
        return self.output.read_text()

    def wait_for(self, what: str, is_done: Callable[[], object]) -> None:
        def poll() -> object:
            assert self.child.poll() is None, f"it ended before {what}:\n{self.log()}"
            return is_done()

        wait_for(what, poll, self.log)

    def stop(self) -> int:
        self.child.terminate()
        try:
            return self.child.wait(PATIENCE_SECONDS)
        finally:
            self.child.kill()


class Client:
    """A connection to a loopback port. With `tls`, the server must be `name`."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None, name: str = "") -> None:
        self.http = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
        self.http.connect()
        if tls:
            self.http.sock = tls.wrap_socket(self.http.sock, server_hostname=name or None)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def ask(
        self, path: str, token: str = "", method: str = "GET", body: str | None = None
    ) -> tuple[int, str]:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if body:
            headers["Content-Type"] = "application/json"
        self.http.request(method, path, body, headers)
        reply = self.http.getresponse()
        return reply.status, reply.read().decode()
