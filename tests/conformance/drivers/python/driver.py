"""The Python client behind the commands of ../../README.md."""

import ctypes
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nivis

client = nivis.connect(
    sys.argv[1].split(","),
    os.environ.get("NIVIS_TOKEN"),
    ca=os.environ.get("NIVIS_CA_FILE"),
    timeout=int(os.environ.get("NIVIS_TIMEOUT_MS", "5000")) / 1000,
)


def take(kind, name, count, key):
    try:
        handle = getattr(client, kind)(name)
        key = [int(word) if kind == "gene" else word for word in key]
        return "ok " + " ".join([str(handle.next_id(*key)) for _ in range(int(count))])
    except nivis.Error as error:
        return f"error {error.code} {' '.join(str(error).split())}"


def fork_from_c():
    """Forks as uWSGI does, so that none of Python's hooks runs."""
    # The interpreter itself survives that only while no other thread wants its lock.
    others = [task for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]
    while any(map(is_running, others)):
        time.sleep(0.01)
    return ctypes.PyDLL(None).fork()


def is_running(task):
    try:
        return (task / "stat").read_text().rpartition(")")[2].split()[0] != "S"
    except OSError:
        return False


def main():
    for line in sys.stdin:
        command, *words = line.split()
        if command == "next":
            kind, name, count, threads, *key = words
            if threads == "1":
                print(take(kind, name, count, key), flush=True)
                continue
            with ThreadPoolExecutor(int(threads)) as pool:
                jobs = [pool.submit(take, kind, name, count, key) for _ in range(int(threads))]
            print(*(job.result() for job in jobs), sep="\n", flush=True)
        elif command == "close":
            client.close()
            print("ok", flush=True)
        elif command == "fork":
            how, kind, name, count, *key = words
            take(kind, name, 1, key)
            child = {"python": os.fork, "c": fork_from_c}[how]()
            answer = take(kind, name, count, key)
            if child == 0:
                print(os.getpid(), answer, sep="\n", flush=True)
                return
            status = os.waitpid(child, 0)[1]
            print(answer if status == 0 else f"error child status {status}", flush=True)


main()
