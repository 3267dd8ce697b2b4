"""Starts servers and their load, each on a core of its own, and compares them round by round."""

import argparse
import ctypes
import json
import os
import re
import secrets
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[-2:]
Sample = dict[str, float]

NGINX = """
daemon off; master_process off; pid nginx.pid;
events { worker_connections 4096; }
http {
    access_log off; keepalive_requests 1000000000; server_tokens off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {
        listen 127.0.0.1:PORT;
        default_type application/json;
        return 200 '{"ids":["2136348033414072777"]}';
    }
}
"""
WRK_REPORT = """
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('\\n{"requests":%d,"seconds":%f,"errors":%d,"p99":%d,"p99.9":%d,"max":%d}\\n',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(99), latency:percentile(99.9), latency.max))
end
"""
PLAIN = "[generators.snowflake]\n[generators.segment]\n"
# Every request comes from the last of this many named clients, under a rate that it never reaches.
CLIENTS = 20
CLIENT = """
[clients.team{number:02}]
token_env = "TOKEN{number}"
generators = ["snowflake", "segment", "t*"]
rate = "1000000000/s"
"""
TOKENS = [secrets.token_hex(32) for _ in range(CLIENTS)]
TOKEN = TOKENS[-1]
AUTHORIZATION = f"authorization: Bearer {TOKEN}"


@dataclass
class Server:
    pid: int
    port: int
    resp_port: int = 0

    def cpu_seconds(self) -> float:
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) != 0:
            raise SystemExit(f"process {self.pid} has ended")
        return time.clock_gettime(clock.value)

    def mib(self, *fields: str) -> float:
        """The sum of some of the kernel's figures for its memory."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return sum(int(re.findall(rf"{name}:\s*(\d+)", status)[0]) for name in fields) / 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def pinned(core: int | str, program: str, *arguments: object) -> list[str]:
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if path is None:
        raise SystemExit(f"{program} is missing; bench/run shows how to get it")
    return ["taskset", "-c", str(core), os.path.abspath(path), *map(str, arguments)]


@dataclass
class Bench:
    binary: str
    rounds: int
    seconds: int
    stack: ExitStack = field(default_factory=ExitStack)
    results: dict[str, Sample] = field(default_factory=dict)

    def folder(self) -> Path:
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory()))

    def start(
        self,
        command: list[str],
        folder: Path,
        port: int,
        env: dict[str, str] | None = None,
    ) -> int:
        log = self.stack.enter_context((folder / "log").open("w"))
        variables = {"PATH": os.environ["PATH"], **(env or {})}
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return process.pid
            if process.poll() is not None:
                break
            time.sleep(0.05)
        raise SystemExit(f"{command[3]} did not start:\n{(folder / 'log').read_text()}")

    def nivis(
        self, config: str = PLAIN, store: str = "sqlite:ids.db", cores: int | str = SERVER_CORE
    ) -> Server:
        folder, port, resp_port = self.folder(), free_port(), free_port()
        clients = "".join(CLIENT.format(number=number) for number in range(CLIENTS))
        (folder / "nivis.toml").write_text(config + clients)
        addresses = ["--http", f"127.0.0.1:{port}", "--resp", f"127.0.0.1:{resp_port}"]
        env = {"NIVIS_STORE": store, "NIVIS_ADMIN_TOKEN": "bench"}
        env |= {f"TOKEN{number}": token for number, token in enumerate(TOKENS)}
        return Server(
            self.start(pinned(cores, self.binary, "serve", *addresses), folder, port, env),
            port,
            resp_port,
        )

    def nginx(self) -> Server:
        folder, port = self.folder(), free_port()
        (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
        command = pinned(SERVER_CORE, "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf")
        return Server(self.start(command, folder, port), port)

    def bare(self) -> Server:
        port = free_port()
        command = pinned(SERVER_CORE, str(Path(self.binary).with_name("bare-server")), port)
        return Server(self.start(command, self.folder(), port), port, port)

    def redis(self, core: int, *options: str) -> Server:
        port = free_port()
        command = pinned(
            core,
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--save",
            "",
            *options,
        )
        return Server(self.start(command, self.folder(), port), port, port)

    def wrk(self, server: Server, path: str, connections: int = 64, script: str = "") -> Sample:
        lua = self.folder() / "load.lua"
        lua.write_text(WRK_REPORT + script)
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{self.seconds}s",
            "--timeout",
            "30s",
            "-H",
            AUTHORIZATION,
            "-s",
            lua,
        ]
        before = server.cpu_seconds()
        output = subprocess.check_output(
            pinned(LOAD_CORE, "wrk", *options, f"http://127.0.0.1:{server.port}{path}")
        )
        sample: Sample = json.loads(output.splitlines()[-1])
        if sample["errors"] or not sample["requests"]:
            raise SystemExit(f"requests for {path} failed:\n{output.decode()}")
        cpu = (server.cpu_seconds() - before) * 1e6 / sample["requests"]
        return {**sample, "cpu": cpu, "rate": sample["requests"] / sample["seconds"]}

    def incr(self, server: Server, name: str, pipeline: int) -> Sample:
        requests = self.seconds * 64_000 * max(1, pipeline // 2)
        options = [
            "-p",
            server.resp_port,
            "-a",
            TOKEN,
            "-q",
            "-c",
            50,
            "-n",
            requests,
            "-P",
            pipeline,
        ]
        before = server.cpu_seconds()
        # It exits with a failure at the first error reply.
        subprocess.run(
            pinned(LOAD_CORE, "redis-benchmark", *options, "INCR", name),
            check=True,
            capture_output=True,
        )
        return {"cpu": (server.cpu_seconds() - before) * 1e6 / requests}

    def race(self, *contenders: Callable[[], Sample]) -> list[list[Sample]]:
        """Each contender's samples, one a round."""
        samples: list[list[Sample]] = [[] for _ in contenders]
        for turn in range(self.rounds):
            for own, contender in list(zip(samples, contenders, strict=True))[
                :: -1 if turn % 2 else 1
            ]:
                own.append(contender())
        return samples

    def ratio(
        self, row: str, key: str, ours: list[Sample], theirs: list[Sample], per: int = 1
    ) -> None:
        ratios = [a[key] / per / b[key] for a, b in zip(ours, theirs, strict=True)]
        us, peer_us = (
            statistics.median(a[key] / per for a in ours),
            statistics.median(b[key] for b in theirs),
        )
        median, low, high = statistics.median(ratios), min(ratios), max(ratios)
        self.results[row] = {
            "ratio": median,
            "low": low,
            "high": high,
            "us": us,
            "peer_us": peer_us,
        }
        print(
            f"{row:<62} {median:5.2f}x ({low:.2f}-{high:.2f})  {us:.4g} / {peer_us:.4g} µs",
            flush=True,
        )

    def figure(self, row: str, value: float) -> None:
        self.results[row] = {"value": value}
        print(f"{row:<62} {value:.3f}", flush=True)


def run_subjects(about: str | None, offered: list[Callable[[Bench], None]]) -> None:
    subjects = {subject.__name__: subject for subject in offered}
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subjects", nargs="*", help="default: all")
    parser.add_argument(
        "--binary",
        default=str(Path(__file__).resolve().parents[1] / "target/release/nivis"),
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="the length of one run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    options = parser.parse_args()
    if set(options.subjects) - set(subjects) or min(options.rounds, options.seconds) < 1:
        parser.error(f"choose among {', '.join(subjects)}, with at least one round of one second")
    os.sched_setaffinity(0, {LOAD_CORE})
    bench = Bench(options.binary, options.rounds, options.seconds)
    for name in options.subjects or subjects:
        with bench.stack:
            subjects[name](bench)
    if options.json:
        options.json.write_text(json.dumps(bench.results, indent=2) + "\n")
