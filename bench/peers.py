#!/usr/bin/env python3
"""Measures nivis beside Hutool and CosId under JMH, `seq`, and ferroid's gRPC server.

bench/run installs the peers and calls this. A ratio is our time over the peer's, so lower is better.
"""

import json
import os
import re
import resource
import shutil
import struct
import subprocess
import time
from functools import partial
from pathlib import Path

from harness import (
    AUTHORIZATION,
    LOAD_CORE,
    SERVER_CORE,
    Bench,
    Sample,
    Server,
    free_port,
    pinned,
    run_subjects,
)

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nivis"
PIPED_IDS = 200_000_000
STREAMED_IDS = 500_000_000


def use_both_cores() -> None:
    os.sched_setaffinity(0, {SERVER_CORE, LOAD_CORE})


def jvm(bench: Bench) -> None:
    use_both_cores()
    project = bench.folder() / "jvm"
    shutil.copytree(Path(__file__).parent / "jvm", project)
    goals = ["compile", "dependency:copy-dependencies"]
    subprocess.run(["mvn", "-q", "-B", *goals], cwd=project, check=True)

    def theirs() -> Sample:
        java = ["java", "-cp", "target/classes:target/dependency/*", "org.openjdk.jmh.Main"]
        options = "-f 1 -wi 3 -w 1s -i 2 -r 1s -foe true -rf json -rff jmh.json".split()
        subprocess.run([*java, *options], cwd=project, check=True, capture_output=True)
        runs = json.loads((project / "jmh.json").read_text())
        return {run["benchmark"].split(".")[-1]: run["primaryMetric"]["score"] for run in runs}

    def ours(subject: str) -> Sample:
        figures = bench.folder() / "figures.jsonl"
        command = [str(Path(bench.binary).with_name("nivis-bench")), subject]
        environment = {"NIVIS_BENCH_JSON": str(figures)}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        rows = map(json.loads, figures.read_text().splitlines())
        return {"us": next(row["median"] for row in rows if row["name"] == "nivis next_id") / 1000}

    peers, snowflake, segment = bench.race(
        theirs, partial(ours, "flat-out"), partial(ours, "trend")
    )
    for row, samples, peer in (
        ("Snowflake next_id / Hutool", snowflake, "hutool"),
        ("Snowflake next_id / CosId", snowflake, "cosidSnowflake"),
        ("Segment next_id / CosId's segment chain", segment, "cosidSegmentChain"),
    ):
        bench.ratio(row, "us", samples, [{"us": run[peer] / 1000} for run in peers])


def piped(command: list[str], folder: Path, count: int) -> Sample:
    """Runs a command into `wc -l`."""
    began = time.monotonic()
    # GNU time reports the command's own peak; a child of this script would inherit the script's.
    timed = ["/usr/bin/time", "-f", "%M", "-o", "peak", *command]
    with subprocess.Popen(timed, cwd=folder, stdout=subprocess.PIPE) as source:
        lines = int(subprocess.check_output(["wc", "-l"], stdin=source.stdout))
    if source.returncode != 0 or lines != count:
        raise SystemExit(f"{command} printed {lines} of {count} lines")
    us = (time.monotonic() - began) * 1e6 / count
    return {"us": us, "mib": int((folder / "peak").read_text()) / 1024}


def pipe(bench: Bench) -> None:
    use_both_cores()

    def nivis(count: int) -> Sample:
        folder = bench.folder()
        (folder / "nivis.toml").write_text("[generators.snowflake]\nlanes = 16")
        command = [os.path.abspath(bench.binary), "next", "-n", str(count)]
        return piped([*command, "--store", "sqlite:ids.db"], folder, count)

    first = 2 * 10**18
    seq = partial(piped, ["seq", str(first), str(first + PIPED_IDS - 1)], bench.folder(), PIPED_IDS)
    ours, theirs = bench.race(partial(nivis, PIPED_IDS), seq)
    bench.ratio("nivis next to a pipe, 16 lanes, time per line / seq", "us", ours, theirs)
    bench.figure("nivis next -n 200000000, peak MiB", max(run["mib"] for run in ours))
    bench.figure("nivis next -n 200000, peak MiB", nivis(200_000)["mib"])


def varint(number: int) -> bytes:
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def stream(bench: Bench, server: Server, method: str, request: bytes) -> Sample:
    """Reads one gRPC stream with h2load, which parses neither side's messages."""
    body = bench.folder() / "request"
    body.write_bytes(struct.pack(">BI", 0, len(request)) + request)
    headers = ["-H", "content-type: application/grpc", "-H", "te: trailers", "-H", AUTHORIZATION]
    url = f"http://127.0.0.1:{server.port}/{method}"
    began, before = time.monotonic(), server.cpu_seconds()
    client_before = children_cpu_seconds()
    command = pinned(LOAD_CORE, "h2load", "-n", 1, "-d", body, *headers, url)
    output = subprocess.check_output(command, text=True, timeout=300)
    seconds, cpu = time.monotonic() - began, server.cpu_seconds() - before
    if int(re.findall(r"\((\d+)\) data", output)[0]) < 8 * STREAMED_IDS:
        raise SystemExit(f"{method} sent too little:\n{output}")
    totals = {"us": seconds, "cpu": cpu, "client": children_cpu_seconds() - client_before}
    return {key: total * 1e6 / STREAMED_IDS for key, total in totals.items()}


def grpc(bench: Bench) -> None:
    # Both have enough worker ids that the layout is no limit. The lead is short, so that the
    # pause during the peer's turn banks no IDs.
    nivis = bench.nivis("[generators.snowflake]\nlanes = 128\nmax_lead = '10ms'")
    port, program = free_port(), str(CACHE / "ferroid/bin/ferroid-tonic-server")
    options = ["--server-addr", f"127.0.0.1:{port}", "--num-workers", "128"]
    ferroid = Server(
        bench.start(pinned(SERVER_CORE, program, *options), bench.folder(), port), port
    )
    count = varint(STREAMED_IDS)
    ours, theirs = bench.race(
        partial(stream, bench, nivis, "nivis.v1.Ids/Stream", b"\x0a\x09snowflake\x10" + count),
        partial(stream, bench, ferroid, "ferroid.IdGenerator/StreamIds", b"\x08" + count),
    )
    bench.ratio("gRPC stream, 128 lanes, time per ID / ferroid", "us", ours, theirs)
    bench.ratio("gRPC stream, 128 lanes, CPU per ID / ferroid", "cpu", ours, theirs)
    reading = [{"us": run["client"]} for run in ours]
    bench.ratio("gRPC stream, the client's CPU per ID / ferroid's time", "us", reading, theirs)


if __name__ == "__main__":
    run_subjects(__doc__, [jvm, pipe, grpc])
