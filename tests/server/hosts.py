"""The hosts of the manual's production setup, each a folder and a loopback port."""

import configparser
import grp
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
import unittest
from pathlib import Path
from typing import Any

from hosting import IS_ROOT, Client, Process, as_user, free_port, scratch
from serving import ROOT

NOBODY = 65534
NAME = "ids.internal"


def shell(script: str, folder: Path, path: Path, stdin: str = "", **options: Any) -> str:
    """Runs a script in which no command may fail, with `path` first on the PATH."""
    done = subprocess.run(
        ["bash", "-ec", f"export PATH={path}:$PATH\n{script}"],
        cwd=folder,
        input=stdin,
        capture_output=True,
        text=True,
        # Without a terminal, a password is read from the input.
        start_new_session=True,
        **options,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return str(done.stdout)


class Database:
    """PostgreSQL with TLS, and with nothing in it."""

    def __init__(self, test: unittest.TestCase, certificates: Path) -> None:
        self.test, self.folder, self.port = test, scratch(test), free_port()
        # Debian keeps each version's programs off the PATH.
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        for file in "tls.crt", "tls.key":
            shutil.copy(certificates / file, self.folder)
        if IS_ROOT:
            for path in self.folder, *self.folder.iterdir():
                os.chown(path, NOBODY, NOBODY)
        # SCRAM would take a debug build longer than all else.
        self.run("initdb --no-sync -D data -U postgres --auth-local trust --auth-host password")
        self.start()

    def start(self) -> None:
        settings = (
            f"port={self.port} listen_addresses=127.0.0.1 unix_socket_directories={self.folder}"
            " shared_buffers=16MB ssl=on ssl_cert_file=../tls.crt ssl_key_file=../tls.key"
        )
        command = [f"{self.programs}/postgres", "-D", "data", *(f"--{s}" for s in settings.split())]
        self.server = Process(self.test, command, cwd=self.folder, **as_user(NOBODY))
        self.test.addCleanup(self.stop)
        self.server.wait_for("PostgreSQL", lambda: "ready to accept" in self.server.log())

    def stop(self) -> None:
        # On SIGTERM it would wait for its clients to leave.
        self.server.child.send_signal(signal.SIGINT)
        self.server.stop()

    def run(self, script: str, stdin: str = "") -> str:
        """Runs commands as the user postgres would on its host."""
        variables = {"PGHOST": str(self.folder), "PGPORT": str(self.port), "PGUSER": "postgres"}
        return shell(script, self.folder, self.programs, stdin, env=variables, **as_user(NOBODY))


class Host:
    """A node's host. It stands in for useradd, and for systemctl by following the unit."""

    def __init__(self, test: unittest.TestCase) -> None:
        self.test, self.root, self.port = test, scratch(test), free_port()
        self.etc = self.root / "etc/nivis"
        self.program = self.root / "usr/local/bin/nivis"
        for folder in self.etc, self.program.parent, self.root / "etc/systemd/system":
            folder.mkdir(parents=True)
        shutil.copytree(ROOT / "deploy", self.root / "usr/local/share/doc/nivis/deploy")
        self.node: Process | None = None

    def install(self, program: Path) -> None:
        self.program.unlink(missing_ok=True)
        self.program.hardlink_to(program)

    def localise(self, text: str) -> str:
        owner = f"root:{grp.getgrgid(NOBODY).gr_name}" if IS_ROOT else str(os.geteuid())
        text = re.sub(r"/etc/|/usr/local/", rf"{self.root}\g<0>", text).replace("root:nivis", owner)
        return text.replace("0.0.0.0", "127.0.0.1").replace(":8080", f":{self.port}")

    def configure(self, config: str) -> None:
        (self.etc / "nivis.toml").write_text(self.localise(config))

    def run(self, script: str) -> str:
        printed = ""
        for piece in re.split(r"^((?:systemctl|useradd) .*)$", script, flags=re.MULTILINE):
            if piece in ("systemctl enable --now nivis", "systemctl restart nivis"):
                self.stop()
                self.start()
            elif piece == "systemctl reload nivis":
                assert self.node
                command = self.unit()["ExecReload"].replace("$MAINPID", str(self.node.child.pid))
                subprocess.run(shlex.split(command), check=True)
            elif piece != "useradd --system --user-group nivis":
                printed += shell(self.localise(piece), self.root, self.program.parent, env={})
        return printed

    def unit(self) -> configparser.SectionProxy:
        unit = configparser.ConfigParser(interpolation=None)
        unit.read_string(
            self.localise((self.root / "etc/systemd/system/nivis.service").read_text())
        )
        return unit["Service"]

    def start(self) -> None:
        lines = Path(self.unit()["EnvironmentFile"]).read_text().splitlines()
        variables = dict(line.split("=", 1) for line in lines)
        command = shlex.split(self.unit()["ExecStart"])
        self.node = Process(self.test, command, cwd="/", env=variables, **as_user(NOBODY))

    def stop(self) -> None:
        if self.node:
            self.test.assertEqual(self.node.stop(), 0, self.node.log())

    def log(self) -> str:
        return self.node.log() if self.node else ""

    def ask(self, path: str, token: str = "") -> tuple[int, str]:
        tls = ssl.create_default_context(cafile=self.etc / "ca.crt")
        with Client(self.port, tls, NAME) as client:
            return client.ask(path, token)

    def wait_until_ready(self) -> None:
        assert self.node
        self.node.wait_for("the node to be ready", lambda: self.ask("/readyz")[0] == 200)


def with_addresses(file: str, hosts: list[Host]) -> str:
    """A file of deploy/ that names these hosts."""
    text = (ROOT / "deploy" / file).read_text()
    return re.sub(
        r"10\.0\.0\.(\d):8080", lambda at: f"127.0.0.1:{hosts[int(at[1]) - 1].port}", text
    )


class Nginx:
    """nginx with deploy/nginx.conf, which finds its certificates in `folder`."""

    def __init__(self, test: unittest.TestCase, hosts: list[Host], folder: Path) -> None:
        self.port, self.folder = free_port(), folder
        site = with_addresses("nginx.conf", hosts).replace("/etc/nivis", str(folder))
        site = site.replace("listen 8080", f"listen 127.0.0.1:{self.port}")
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        prefix = scratch(test)
        (prefix / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; keepalive_requests 100000000; {paths}\n{site} }}"
        )
        self.server = Process(test, ["nginx", "-e", "stderr", "-c", "nginx.conf", "-p", prefix])
        self.server.wait_for("nginx", (prefix / "nginx.pid").exists)

    def connect(self) -> Client:
        return Client(self.port, ssl.create_default_context(cafile=self.folder / "ca.crt"), NAME)
