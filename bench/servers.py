#!/usr/bin/env python3
"""Measures `nivis serve` beside nginx and Redis. Linux, two cores or more.

    scripts/install-packages nginx-light redis-server wrk openssl
    cargo build --release -p nivis-cli && cargo build --release -p nivis-bench
    bench/servers.py [http] [direct] [resp] [memory] [connections] …

Servers run on one core and the load on another. The load saturates first, so servers are compared by
their CPU time per request. Each round runs every contender once, in an order that alternates; a ratio
is the median over the rounds, followed by the lowest and the highest.
"""

import asyncio
import json
import resource
import socket
import sqlite3
import ssl
import statistics
import struct
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from harness import AUTHORIZATION, LOAD_CORE, SERVER_CORE, TOKEN, Bench, Server, run_subjects

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# 200 connections that each pause about 10 ms make about 20,000 requests a second.
WRK_PACE = "function delay() return math.random(5, 14) end"
# A renewal and a refill every second, so that one that held up requests would show in the p99.9.
RESTLESS = (
    "[generators.snowflake]\nwindow = '6s'\n[generators.segment]\nstep = 20000\nmax_step = 20000\n"
)
ADD_TAG = "INSERT INTO nivis_counters VALUES ('segment', ?, 1, 1000, NULL)"
CERTIFICATE = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
    -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"""


def call(server: Server, path: str, body: bytes | None = None, token: str = TOKEN) -> bytes:
    url = f"http://127.0.0.1:{server.port}{path}"
    request = urllib.request.Request(url, body, {"Authorization": f"Bearer {token}"})
    with DIRECT.open(request) as reply:
        return bytes(reply.read())


def http(bench: Bench) -> None:
    nivis, names = bench.nivis(), ["snowflake", "segment"]
    others = (partial(bench.wrk, it, "/v1/ids/snowflake") for it in (bench.nginx(), bench.bare()))
    runs = (partial(bench.wrk, nivis, f"/v1/ids/{name}") for name in names)
    theirs, bare, *ours = bench.race(*others, *runs)
    for name, samples in zip(names, ours, strict=True):
        bench.ratio(f"HTTP {name}, CPU per request / nginx", "cpu", samples, theirs)
        bench.ratio(f"HTTP {name}, p99 / nginx", "p99", samples, theirs)
    bench.ratio("HTTP, the bare server's CPU per request / nginx", "cpu", bare, theirs)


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
    nivis, names = bench.nivis(), ["snowflake", "segment"]
    peers = bench.redis(SERVER_CORE, "--requirepass", TOKEN), bench.bare()
    for pipeline in (1, 16, 64):
        others = (partial(bench.incr, peer, "segment", pipeline) for peer in peers)
        runs = (partial(bench.incr, nivis, name, pipeline) for name in names)
        theirs, *ours = bench.race(*others, *runs)
        for name, samples in zip(["on the bare server", *names], ours, strict=True):
            row = f"INCR {name}, pipeline {pipeline}, CPU per request / Redis"
            bench.ratio(row, "cpu", samples, theirs)


def memory(bench: Bench) -> None:
    nivis = bench.nivis()
    for path in (
        "/v1/ids/snowflake",
        "/v1/ids/segment",
        "/v1/ids/snowflake?count=1000",
    ):
        bench.wrk(nivis, path)
    bench.incr(nivis, "snowflake", 16)
    bench.figure("Peak resident memory under load, MiB", nivis.mib("VmHWM"))
    time.sleep(1)
    before, idle = nivis.cpu_seconds(), bench.seconds * bench.rounds
    time.sleep(idle)
    bench.figure("Idle CPU, % of a core", 100 * (nivis.cpu_seconds() - before) / idle)


def idle_connection(
    port: int, opening: bytes, reply: bytes, tls: ssl.SSLContext | None
) -> socket.socket:
    """A connection that has sent `opening`, and has read up to `reply`."""
    stream = socket.create_connection(("127.0.0.1", port), timeout=30)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Closing then resets it, so that the rounds do not use up the ports.
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stream = tls.wrap_socket(stream, server_hostname="localhost") if tls else stream
    stream.sendall(opening)
    received = b""
    while reply not in received:
        if not (more := stream.recv(1 << 16)):
            raise SystemExit(f"expected {reply!r}, and got {received!r}")
        received += more
    return stream


def http1_get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\n{AUTHORIZATION}\r\n\r\n".encode()


def http2_get(path: str) -> bytes:
    """The preface, empty settings and one request, with its headers as HPACK literals."""
    bearer = f"Bearer {TOKEN}".encode()
    headers = b"\x82\x86\x04%c%s\x0f\x08%c%s" % (len(path), path.encode(), len(bearer), bearer)
    opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"
    return opening + struct.pack(">I", len(headers))[1:] + b"\x01\x05\0\0\0\x01" + headers


def connections(bench: Bench) -> None:
    """Opens 10,000 connections that each make one request and rest, and closes them, in rounds.

    Handshakes are slow, so TLS has 2,000. The server has both cores, because each of its threads
    has a heap of its own.
    """
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    folder = bench.folder()
    subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    secure = f"[server]\ntls_cert_file = '{folder}/cert.pem'\ntls_key_file = '{folder}/key.pem'"
    trust = ssl.create_default_context(cafile=folder / "cert.pem")
    one, end = "/v1/ids/snowflake", b'"]}'
    for kind, opening, reply, tls in (
        ("HTTP", http1_get(one), end, None),
        ("HTTP, after 1,000 IDs", http1_get(f"{one}?count=1000"), end, None),
        ("HTTP, after /healthz", http1_get("/healthz"), b"\r\n\r\n", None),
        ("RESP", f"AUTH {TOKEN}\r\nINCR snowflake\r\n".encode(), b"\r\n:", None),
        ("TLS", http1_get(one), end, trust),
        ("HTTP/2", http2_get(one), end, None),
    ):
        config = "[generators.snowflake]\nlanes = 16\n" + (secure if tls else "")
        nivis = bench.nivis(config, cores=f"{SERVER_CORE},{LOAD_CORE}")
        port = nivis.resp_port if kind == "RESP" else nivis.port
        private_mib = partial(nivis.mib, "RssAnon", "VmSwap")
        idle_connection(port, opening, reply, tls).close()
        before, held, count = private_mib(), [], 2_000 if tls else 10_000
        for _ in range(bench.rounds):
            with ExitStack() as opened:
                for _ in range(count):
                    opened.enter_context(idle_connection(port, opening, reply, tls))
                held.append(private_mib() - before)
        time.sleep(3)
        bench.figure(f"{kind}: KiB for each idle connection", held[0] * 1024 / count)
        bench.figure(f"{kind}: MiB kept after all have closed", private_mib() - before)


def lists(bench: Bench) -> None:
    """Ten callers read Leaf's page of all tags at once."""
    path = bench.folder() / "ids.db"
    nivis = bench.nivis(store=f"sqlite:{path}", cores=f"{SERVER_CORE},{LOAD_CORE}")
    with closing(sqlite3.connect(path)) as store, store:
        rows = ((f"tag-{number:06}",) for number in range(100_000))
        store.executemany(ADD_TAG, rows)
    with ThreadPoolExecutor(10) as callers:
        for page in callers.map(lambda _: call(nivis, "/db", token="bench"), range(10)):
            if page.count(b"<td>tag-") != 100_000:
                raise SystemExit("/db left out some tags")
    bench.figure("Ten /db at once on 100,000 tags, peak MiB", nivis.mib("VmHWM"))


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
            call(node, f"/v1/ids/{name}")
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
    for tag in range(1000):
        counter = {"name": f"t{tag}", "step": 1_000_000}
        call(nivis, "/v1/counters", json.dumps(counter).encode(), "bench")
        call(nivis, f"/v1/ids/t{tag}")
    spread = 'function request() return wrk.format(nil, "/v1/ids/t" .. math.random(0, %d)) end'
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


if __name__ == "__main__":
    run_subjects(__doc__, [http, direct, resp, memory, connections, lists, tail, scale, nodes])
