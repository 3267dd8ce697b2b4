#!/usr/bin/env python3
"""Measures `nivis serve` beside nginx and Redis. Linux, two cores or more.

    scripts/install-packages nginx-light redis-server wrk
    cargo build --release && bench/servers.py [http] [direct] [resp] [memory] [tail] [scale] [nodes]

Servers run on one core and the load on another. The load saturates first, so servers are compared by
their CPU time per request. Each round runs every contender once, in an order that alternates; a ratio
is the median over the rounds, followed by the lowest and the highest.
"""

import argparse
import asyncio
import ctypes
import json
import os
import re
import shutil
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[-2:]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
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
# 200 connections that each pause about 10 ms make about 20,000 requests a second.
WRK_PACE = "function delay() return math.random(5, 14) end"
# A renewal and a refill every second, so that one that held up requests would show in the p99.9.
RESTLESS = (
    "[generators.snowflake]\nwindow = '6s'\n[generators.segment]\nstep = 20000\nmax_step = 20000\n"
)
PLAIN = "[generators.snowflake]\n[generators.segment]\n"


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

    def peak_mib(self) -> float:
        return (
            int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])
            / 1024
        )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def pinned(core: int, program: str, *arguments: object) -> list[str]:
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if path is None:
        raise SystemExit(f"{program} is missing; see bench/servers.py --help")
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

    def nivis(self, config: str = PLAIN, store: str = "sqlite:ids.db") -> Server:
        folder, port, resp_port = self.folder(), free_port(), free_port()
        (folder / "nivis.toml").write_text(config)
        addresses = ["--http", f"127.0.0.1:{port}", "--resp", f"127.0.0.1:{resp_port}"]
        env = {"NIVIS_STORE": store, "NIVIS_ADMIN_TOKEN": "bench"}
        return Server(
            self.start(pinned(SERVER_CORE, self.binary, "serve", *addresses), folder, port, env),
            port,
            resp_port,
        )

    def nginx(self) -> Server:
        folder, port = self.folder(), free_port()
        (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
        command = pinned(SERVER_CORE, "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf")
        return Server(self.start(command, folder, port), port)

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
        requests = self.seconds * 64_000 * (1 if pipeline == 1 else 8)
        options = [
            "-p",
            server.resp_port,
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
            f"{row:<62} {median:5.2f}x ({low:.2f}-{high:.2f})  {us:.3f} / {peer_us:.3f} µs",
            flush=True,
        )

    def figure(self, row: str, value: float) -> None:
        self.results[row] = {"value": value}
        print(f"{row:<62} {value:.3f}", flush=True)


def http(bench: Bench) -> None:
    nivis, nginx = bench.nivis(), bench.nginx()
    names = ["snowflake", "segment"]
    runs = [partial(bench.wrk, nivis, f"/v1/ids/{name}") for name in names]
    theirs, *ours = bench.race(partial(bench.wrk, nginx, "/v1/ids/snowflake"), *runs)
    for name, samples in zip(names, ours, strict=True):
        bench.ratio(f"HTTP {name}, CPU per request / nginx", "cpu", samples, theirs)
        bench.ratio(f"HTTP {name}, p99 / nginx", "p99", samples, theirs)


def direct(bench: Bench) -> None:
    """Compares the server's direct path for IDs with its router.

    The direct path takes a length only if it is written "0". It leaves "00" to the router, which
    reads that as the same request.
    """
    nivis = bench.nivis()
    for path in ("/v1/ids/snowflake", "/api/segment/get/segment", "/v1/ids/snowflake?count=1000"):
        taken, routed = bench.race(
            *(
                partial(bench.wrk, nivis, path, script=f'wrk.headers["content-length"] = "{zero}"')
                for zero in ("0", "00")
            )
        )
        bench.ratio(f"{path}, CPU per request, router / direct", "cpu", routed, taken)


def resp(bench: Bench) -> None:
    nivis, redis = bench.nivis(), bench.redis(SERVER_CORE)
    names = ["snowflake", "segment"]
    for pipeline in (1, 16):
        runs = [partial(bench.incr, nivis, name, pipeline) for name in names]
        theirs, *ours = bench.race(partial(bench.incr, redis, "segment", pipeline), *runs)
        for name, samples in zip(names, ours, strict=True):
            bench.ratio(
                f"INCR {name}, pipeline {pipeline}, CPU per request / Redis",
                "cpu",
                samples,
                theirs,
            )


def memory(bench: Bench) -> None:
    nivis = bench.nivis()
    for path in (
        "/v1/ids/snowflake",
        "/v1/ids/segment",
        "/v1/ids/snowflake?count=1000",
    ):
        bench.wrk(nivis, path)
    bench.incr(nivis, "snowflake", 16)
    bench.figure("Peak resident memory under load, MiB", nivis.peak_mib())
    time.sleep(1)
    before, idle = nivis.cpu_seconds(), bench.seconds * bench.rounds
    time.sleep(idle)
    bench.figure("Idle CPU, % of a core", 100 * (nivis.cpu_seconds() - before) / idle)


def slow_link(target: int, delay: float) -> int:
    """The port of a proxy that holds each request to `target` for `delay` seconds."""

    async def relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, pause: float) -> None:
        while data := await source.read(1 << 16):
            await asyncio.sleep(pause)
            sink.write(data)
        sink.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(
            relay(reader, requests, delay),
            relay(replies, writer, 0),
            return_exceptions=True,
        )

    async def serve() -> None:
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    return int(listener.getsockname()[1])


def tail(bench: Bench) -> None:
    store = bench.redis(LOAD_CORE, "--appendonly", "yes", "--appendfsync", "always")
    slow, quick = (
        bench.nivis(RESTLESS, f"redis://127.0.0.1:{slow_link(store.port, delay)}")
        for delay in (0.05, 0)
    )
    for name in ("snowflake", "segment"):
        # A counter's very first caller waits for the store; refills must not.
        for node in (slow, quick):
            DIRECT.open(f"http://127.0.0.1:{node.port}/v1/ids/{name}").close()
        runs = [
            partial(bench.wrk, node, f"/v1/ids/{name}", 200, WRK_PACE) for node in (slow, quick)
        ]
        delayed, plain = bench.race(*runs)
        bench.ratio(
            f"{name}, p99.9 with 50 ms added to store calls / without",
            "p99.9",
            delayed,
            plain,
        )
        bench.figure(
            f"{name}, requests a second in that run",
            statistics.median(run["rate"] for run in delayed),
        )


def scale(bench: Bench) -> None:
    nivis, path = bench.nivis("[generators.snowflake]\nlanes = 16"), "/v1/ids/snowflake"
    few, many = bench.race(
        *(partial(bench.wrk, nivis, path, connections) for connections in (64, 640))
    )
    bench.ratio("CPU per request, 640 connections / 64", "cpu", many, few)
    small, large = bench.race(
        *(partial(bench.wrk, nivis, f"{path}?count={count}") for count in (100, 1000))
    )
    bench.ratio("CPU per 100 IDs, batches of 1,000 / 100", "cpu", large, small, per=10)
    url = f"http://127.0.0.1:{nivis.port}/v1"
    for tag in range(1000):
        body = json.dumps({"name": f"t{tag}", "step": 1_000_000}).encode()
        DIRECT.open(
            urllib.request.Request(f"{url}/counters", body, {"Authorization": "Bearer bench"})
        ).close()
        DIRECT.open(f"{url}/ids/t{tag}").close()
    spread = 'function request() return "GET /v1/ids/t" .. math.random(0, %d) .. " HTTP/1.1\\r\\n\\r\\n" end'
    few, many = bench.race(
        *(partial(bench.wrk, nivis, "/", 64, spread % last) for last in (99, 999))
    )
    bench.ratio("CPU per request, 1,000 tags / 100", "cpu", many, few)


def nodes(bench: Bench) -> None:
    """Counts renewals by the versions of the worker records, as each write raises one."""
    for count in (3, 30):
        path = bench.folder() / "ids.db"
        for _ in range(count):
            bench.nivis("[generators.snowflake]", f"sqlite:{path}")

        def writes(path: Path = path) -> int:
            with closing(sqlite3.connect(path)) as store:
                rows = store.execute("SELECT body FROM nivis_records WHERE grp LIKE 'workers/%'")
                return sum(int(json.loads(body)["version"]) for (body,) in rows)

        before = writes()
        time.sleep(20)
        rate = (writes() - before) / 20 / count
        bench.figure(f"Renewals a second for each of {count} nodes", rate)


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


if __name__ == "__main__":
    run_subjects(__doc__, [http, direct, resp, memory, tail, scale, nodes])
