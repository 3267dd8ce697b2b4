#!/usr/bin/env python3
"""Measures `nivis store move` with many counters, and with ten times as many.

Each run moves a SQLite store into a Redis server of its own, and from there into another SQLite
file. The exit status is 1 if a target is missed or a counter does not arrive.
"""

import argparse
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from audit import Run, measure

MOVES = ["SQLite to Redis", "Redis to SQLite"]
MOST_MEMORY = 1.25
MOST_TIME = 13
TOTALS = "SELECT space, count(*), sum(next_value) FROM nivis_counters GROUP BY space"


@contextmanager
def redis(folder: str) -> Iterator[str]:
    """Runs a durable Redis on loopback, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always"
    command = ["redis-server", *settings.split(), "--save", "", "--dir", folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            ping = ["redis-cli", "-p", str(port), "ping"]
            while subprocess.run(ping, capture_output=True, check=False).stdout != b"PONG\n":
                if server.poll() is not None:
                    sys.exit("redis-server did not start")
                time.sleep(0.05)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def fill(nivis: str, path: Path, count: int) -> None:
    """Makes a store with `count` counters, half of them tags, each with the mark of a used one."""
    first = [nivis, "--store", f"sqlite:{path}", "next", "snowflake"]
    subprocess.run(first, capture_output=True, check=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < ?) "
            "INSERT INTO nivis_counters (space, name, next_value, step) SELECT "
            "iif(n % 2, 'segment', 'serial'), iif(n % 2, 'tenant-' || n, 'INV-' || n || '-{}'), "
            "n, 1000 FROM up",
            [count],
        )
        db.execute(
            "INSERT INTO nivis_records SELECT 'marks', space || ':' || name, "
            "json_object('format', 1, 'state', 'raised', 'to', 1) FROM nivis_counters"
        )


def totals(path: Path) -> list[tuple[str, int, int]]:
    with closing(sqlite3.connect(path)) as db:
        return db.execute(TOTALS).fetchall()


def there_and_back(nivis: str, count: int) -> list[Run]:
    with tempfile.TemporaryDirectory() as folder, redis(folder) as middle:
        first, last = Path(folder, "first.db"), Path(folder, "last.db")
        fill(nivis, first, count)
        runs = [
            measure([nivis, "--store", old, "store", "move", "--to", new], Path(os.devnull), 0)
            for old, new in [(f"sqlite:{first}", middle), (middle, f"sqlite:{last}")]
        ]
        if totals(first) != totals(last):
            sys.exit("the last store does not have the counters of the first")
    return runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nivis", default="target/release/nivis")
    parser.add_argument("--counters", type=int, default=1_000_000)
    args = parser.parse_args()
    counts = [args.counters // 10, args.counters]
    few, many = (there_and_back(args.nivis, count) for count in counts)

    met = True
    for name, small, large in zip(MOVES, few, many, strict=True):
        for count, run in zip(counts, [small, large], strict=True):
            print(f"{name}{count:>12,} counters{run.seconds:8.1f} s{run.peak_bytes / 1e6:8.1f} MB")
        for what, ratio, most in [
            ("memory", large.peak_bytes / small.peak_bytes, MOST_MEMORY),
            ("time", large.seconds / small.seconds, MOST_TIME),
        ]:
            verdict = "met" if ratio <= most else "MISSED"
            print(f"  {what} for 10x the counters: {ratio:.2f}, at most {most}: {verdict}")
            met &= ratio <= most
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
