#!/usr/bin/env python3
"""Tries to make nivis, Hutool, MyBatis-Plus and CosId repeat a Snowflake ID, in Java processes on a
MariaDB of its own. Arguments name the trials to run; the default is all of them.
"""

import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import free_port

ROOT = Path(__file__).resolve().parents[1]
FAKETIME = f"/usr/lib/{platform.machine()}-linux-gnu/faketime/libfaketimeMT.so.1"
PATIENCE_S = 180
SEQUENCE_BITS = 12

COSID_JDBC = (
    "CosId cosid.machine.distributor.type=jdbc"
    " cosid.machine.distributor.jdbc.enable-auto-init-cosid-machine-table=true"
)
# Each is a library's name and its settings.
AUTOMATIC = {
    "nivis": "nivis",
    "CosId": COSID_JDBC,
    "Hutool": "Hutool",
    "MyBatis-Plus": "MyBatis-Plus",
}
FIXED = {
    "nivis": "nivis worker=7",
    "CosId, stable instance": f"{COSID_JDBC} cosid.machine.instance-id=a cosid.machine.stable=true",
    "CosId, manual id": "CosId cosid.machine.distributor.manual.machine-id=7",
    "Hutool": "Hutool worker=7",
    "MyBatis-Plus": "MyBatis-Plus worker=7",
}
# Two worker ids, which is the least that CosId allows, and a lease of six seconds.
SCARCE = {
    "nivis": "nivis layout=time:41,worker:1,sequence:12 window=6s",
    "CosId": f"{COSID_JDBC} cosid.machine.machine-bit=1 cosid.machine.guarder.safe-guard-duration=6s"
    " cosid.machine.guarder.delay=1s cosid.machine.guarder.initial-delay=1s"
    " cosid.machine.distributor.jdbc.query-timeout=1s",
}


def until(what: str, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not is_done():
        if time.monotonic() > deadline:
            raise SystemExit(f"waited in vain for {what}")
        time.sleep(0.05)


@dataclass
class Process:
    child: subprocess.Popen[bytes]
    output: Path

    def await_first_line(self) -> "Process":
        until(f"{self.child.args!r} to start", lambda: self.output.stat().st_size > 0)
        return self

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def lines(self) -> list[str]:
        """Its whole lines. The kill may have cut the last one short."""
        return self.output.read_text().split("\n")[:-1]


class Site:
    """The processes of one library in one trial, with a database and a home folder of their own."""

    def __init__(self, stack: ExitStack, java: list[str], library: str, url: str) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        name, *settings = library.split()
        home = f"-Duser.home={self.folder}"
        self.java = [*java, home]
        self.program = ["dev.nivis.bench.Contestant", name, url, *settings]
        self.processes: list[Process] = []
        self.worker_count = 2 if library in SCARCE.values() else 1024

    def start(self, behind_s: int = 0, burst: int = 200) -> Process:
        clock = {
            "LD_PRELOAD": FAKETIME,
            "FAKETIME": f"-{behind_s}",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        output = self.folder / f"{len(self.processes)}.ids"
        with output.open("wb") as sink:
            child = subprocess.Popen(
                [*self.java, f"-Dburst={burst}", *self.program],
                stdout=sink,
                stderr=subprocess.DEVNULL,
                env=clock if behind_s else {},
                cwd=self.folder,
            )
        process = Process(child, output)
        self.stack.callback(process.kill)
        self.processes.append(process)
        return process

    def outcome(self) -> str:
        for process in self.processes:
            process.kill()
        lines = [process.lines() for process in self.processes]
        ids = [[int(line) for line in own if line[0] != "!"] for own in lines]
        every = [one for own in ids for one in own]
        workers = len({(own[0] >> SEQUENCE_BITS) % self.worker_count for own in ids if own})
        errors = Counter(line[1:].split(":")[0] for own in lines for line in own if line[0] == "!")
        examples = {line[1:].split(":")[0]: line for own in lines for line in own if line[0] == "!"}
        return (
            f"{len(every) - len(set(every))} repeats in {len(every)} IDs; "
            f"{sum(map(bool, ids))} of {len(ids)} processes issued, on {workers} worker ids"
            + "".join(f"\n    {count} x {examples[name][1:300]}" for name, count in errors.items())
        )


def crash(site: Site) -> None:
    """The step back is longer than a start takes, so the new process meets the old one's time."""
    first = site.start().await_first_line()
    time.sleep(20)
    first.kill()
    site.start(behind_s=20).await_first_line()
    time.sleep(5)


def together(count: int, burst: int) -> Callable[[Site], None]:
    def trial(site: Site) -> None:
        # One goes first, so that no race to make tables decides the trial.
        site.start(burst=burst).await_first_line()
        for process in [site.start(burst=burst) for _ in range(count - 1)]:
            process.await_first_line()
        time.sleep(10)

    return trial


def freeze(site: Site) -> None:
    frozen = site.start().await_first_line()
    site.start().await_first_line()
    frozen.child.send_signal(signal.SIGSTOP)
    time.sleep(10)
    site.start().await_first_line()
    frozen.child.send_signal(signal.SIGCONT)
    time.sleep(5)


TRIALS = {
    "crash": (crash, AUTOMATIC),
    "crash-fixed": (crash, FIXED),
    "shared": (together(2, burst=200), FIXED),
    "twenty": (together(20, burst=10), AUTOMATIC),
    "freeze": (freeze, SCARCE),
}


@contextmanager
def mariadb() -> Iterator[int]:
    with tempfile.TemporaryDirectory() as folder:
        port, log = free_port(), Path(folder, "log")
        options = ["--no-defaults", f"--datadir={folder}/data"]
        options += ["--user=root"] if os.getuid() == 0 else []
        install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal"]
        subprocess.run(install, check=True, capture_output=True)
        options += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        with log.open("wb") as sink:
            server = subprocess.Popen(["/usr/sbin/mariadbd", *options], stderr=sink)
        try:
            until("MariaDB", lambda: "ready for connections" in log.read_text())
            yield port
        finally:
            server.kill()
            server.wait()


def script(*command: str) -> str:
    return subprocess.check_output([ROOT / "scripts" / command[0], *command[1:]], text=True).strip()


def main() -> None:
    names = sys.argv[1:] or list(TRIALS)
    if not set(names) <= set(TRIALS):
        sys.exit(f"usage: bench/trials.py [{' | '.join(TRIALS)}]...")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    script("install-packages", "mariadb-server", "libfaketime")
    path = script("java", "classpath", "bench")
    java = [f"{script('jdk', '17')}/bin/java", "-XX:TieredStopAtLevel=1", "-Xmx128m", "-cp", path]
    with mariadb() as port:
        for name in names:
            trial, libraries = TRIALS[name]
            for at, (label, library) in enumerate(libraries.items()):
                database = f"{name.replace('-', '_')}{at}?user=root&createDatabaseIfNotExist=true"
                with ExitStack() as stack:
                    site = Site(stack, java, library, f"jdbc:mariadb://127.0.0.1:{port}/{database}")
                    trial(site)
                    print(f"{name}, {label}: {site.outcome()}", flush=True)


if __name__ == "__main__":
    main()
