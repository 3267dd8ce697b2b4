"""What every test has: nodes on one store, the clients, and a record of who issued each ID."""

import json
import os
import platform
import signal
import subprocess
import tempfile
import threading
import time
import unittest
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from driving import LANGUAGES, Driver, Failure
from serving import PATIENCE_SECONDS, TOKEN, Node

NIVIS = Path(os.environ["NIVIS_BIN"]).resolve()
CLIENTS = len(LANGUAGES)
EPOCH = 1288834974657
WINDOW_SECONDS = 0.9
SHORT_WINDOW = "window = '900ms'\n"
# Worker id 0 is never lent, which leaves one for each client.
ONE_WORKER_EACH = f"worker_range = [0, {CLIENTS}]\n"
# For calls that are meant to time out.
IMPATIENT = {"NIVIS_TIMEOUT_MS": "700"}
# Nodes come back on the port that they had. On a test's own address, nobody takes it meanwhile.
HOSTS = iter([f"127.{n}.{os.getpid() >> 8 & 255}.{os.getpid() & 255}" for n in range(1, 255)])


def time_of(snowflake):
    """In Unix seconds, for the default layout."""
    return ((snowflake >> 22) + EPOCH) / 1000


def worker_of(snowflake):
    return snowflake >> 12 & 1023


def seconds(rfc3339):
    return datetime.fromisoformat(rfc3339).timestamp()


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"it never happened that {what}"
        time.sleep(0.03)
    return result


class FakeClock:
    """The wall clock of the processes that are given `environment`."""

    def __init__(self, file):
        self.file = file
        library = Path(f"/usr/lib/{platform.machine()}-linux-gnu/faketime/libfaketimeMT.so.1")
        assert library.exists(), f"{library} is missing; run scripts/checks/conformance"
        self.environment = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        self.set(0)

    def set(self, offset_seconds):
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{offset_seconds:+}\n")
        draft.replace(self.file)

    def seen_by_a_process(self):
        return int(subprocess.check_output(["/bin/date", "+%s"], env=self.environment))


class Scenario(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.store = f"sqlite:{self.folder}/ids.db"
        self.host = next(HOSTS)
        self.nodes = []
        self.issuers = defaultdict(dict)
        self.recording = threading.Lock()
        self.configure()

    def configure(self, server="lend = true\nmax_workers = 64", **generators):
        """Gives each generator its settings. They are of the kind `snowflake` unless they say."""
        self.config = f"allow_lossy_store = true\n[server]\n{server}\n"
        for name, settings in generators.items():
            kind = "" if "kind =" in settings else "kind = 'snowflake'\n"
            self.config += f"[generators.'{name}']\n{kind}{settings}\n"
        (self.folder / "nivis.toml").write_text(self.config, encoding="utf-8")

    def node(self, replacing=None, **environment):
        address = replacing.url.removeprefix("http://") if replacing else f"{self.host}:0"
        defaults = {"NIVIS_STORE": self.store, "NIVIS_HTTP": address}
        node = Node(self, self.config, **defaults | environment)
        self.addCleanup(node.process.kill)
        self.nodes.append(node)
        return node

    def kill(self, node):
        node.process.kill()
        node.process.wait()

    def clients(self, *servers, languages=LANGUAGES, **environment):
        """Starts a process in each language. A server is a URL, or anything that has one."""
        urls = [getattr(server, "url", server) for server in servers]
        defaults = {"NIVIS_TOKEN": TOKEN, "NIVIS_TIMEOUT_MS": "30000"}
        given = {k: v for k, v in (defaults | environment).items() if v is not None}
        return Clients(self, [Driver(self, language, urls, given) for language in languages])

    def record(self, issuer, name, ids):
        with self.recording:
            issuers = self.issuers[name]
            for each in ids:
                if each in issuers:
                    self.fail(f"{each} of {name} came from {issuers[each]}, and then from {issuer}")
                issuers[each] = issuer

    def take_from(self, node, name, count=100, key=None):
        query = "" if key is None else f"&key={key}"
        ids = json.loads(node.ask(f"/v1/ids/{name}?count={count}{query}"))["ids"]
        self.record(f"the node at {node.url}", name, map(int, ids))

    def nivis(self, *words, stdin=""):
        done = subprocess.run(
            [NIVIS, *words, "--json"],
            input=stdin,
            cwd=self.folder,
            env={"NIVIS_STORE": self.store},
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def workers(self, name):
        """The rows of `nivis workers`, by the process that holds or last held each worker id."""
        rows = sorted(self.nivis("workers", name), key=lambda row: seconds(row["until"]))
        return {row["pid"]: row for row in rows}

    def await_lapse(self, name, clients):
        def lapsed():
            rows = self.workers(name)
            return all(rows.get(driver.pid, {}).get("state") != "held" for driver in clients)

        eventually(lapsed, "the windows lapsed")

    def decode(self, name, ids):
        return self.nivis("decode", "--generator", name, stdin="".join(f"{i}\n" for i in ids))

    def assert_granted(self, name):
        """Each client's IDs lie in what the store granted to it, or to a node that lent values.

        Two holders of one worker id collide only by chance, so this catches more than a search for
        duplicates. It samples the IDs in the order of issue, and always takes the last.
        """
        by_issuer = defaultdict(list)
        for each, issuer in self.issuers[name].items():
            if isinstance(issuer, Driver):
                by_issuer[issuer].append(each)
        sample = [
            (driver, each)
            for driver, ids in by_issuer.items()
            for each in ids[:: -(1 + len(ids) // 300)]
        ]
        self.assertTrue(sample)
        nodes = {node.process.pid for node in self.nodes}
        for (driver, _), read in zip(
            sample, self.decode(name, [i for _, i in sample]), strict=True
        ):
            self.assertIn(read["holder"].get("pid"), nodes | {driver.pid}, f"{driver}: {read}")


class Clients(list):
    """Drivers that are given each command together."""

    def __init__(self, test, drivers):
        super().__init__(drivers)
        self.test = test
        self.highest = {}

    def only(self, driver):
        return Clients(self.test, [driver])

    def attempt(self, kind, name, count=1, threads=1, key=None):
        """For each driver, each thread's IDs or its Failure. Every ID must be new."""
        for driver in self:
            driver.send("next", kind, name, count, threads, key)
        return {
            driver: [self.answer(driver, kind, name, count) for _ in range(threads)]
            for driver in self
        }

    def answer(self, driver, kind, name, count):
        ids = driver.answer()
        if not isinstance(ids, Failure):
            self.test.assertEqual(len(ids), count, driver)
            if kind in ("snowflake", "gene", "segment"):
                ids = [int(each) for each in ids]
            self.test.record(driver, name, ids)
        return ids

    def take(self, kind, name, count=1, threads=1, key=None, rising=True):
        """Each driver's IDs. No call may fail, and each thread's IDs exceed all earlier ones."""
        taken = {}
        for driver, answers in self.attempt(kind, name, count, threads, key).items():
            before = self.highest.get((driver, kind, name))
            for ids in answers:
                self.test.assertNotIsInstance(ids, Failure, driver)
                ordered = ids if before is None else [before, *ids]
                if rising and ordered != sorted(ordered):
                    self.test.fail(f"the IDs of {name} from {driver} do not rise")
            taken[driver] = [each for ids in answers for each in ids]
            self.highest[driver, kind, name] = max(taken[driver])
        return taken

    def take_patiently(self, kind, name):
        """For impatient clients, which may time out on a busy machine."""
        for driver in self:
            eventually(
                lambda: not isinstance(self.only(driver).attempt(kind, name)[driver][0], Failure),
                f"{driver} got an ID",
            )

    def fail(self, code, kind, name, key=None):
        """Every call must fail with this code. Gives the messages."""
        failures = self.attempt(kind, name, 1, 2, key)
        for driver, answers in failures.items():
            for answer in answers:
                self.test.assertEqual(answer[0], code, f"{driver}: {answer}")
        return {driver: answers[0].message for driver, answers in failures.items()}

    def await_unavailable(self, name, count):
        """Takes `count` Snowflake IDs at a time until every client refuses."""

        def all_refuse():
            answers = self.attempt("snowflake", name, count).values()
            return all(answer[0] == "unavailable" for [answer] in answers)

        eventually(all_refuse, f"every client stopped issuing {name}")

    def await_fresh(self, name, after_seconds=WINDOW_SECONDS, **options):
        """Waits until every client dates its IDs that far past this moment."""
        mark = time.time() + after_seconds
        eventually(
            lambda: all(
                time_of(ids[-1]) > mark
                for ids in self.take("snowflake", name, 20, **options).values()
            ),
            "every client kept up with the time",
        )

    def close(self):
        for driver in self:
            driver.send("close")
        for driver in self:
            self.test.assertEqual(driver.line(), "ok", driver)

    def end(self):
        for driver in self:
            driver.process.stdin.close()
        for driver in self:
            driver.end()

    @contextmanager
    def frozen(self):
        for driver in self:
            driver.process.send_signal(signal.SIGSTOP)
        yield
        for driver in self:
            driver.process.send_signal(signal.SIGCONT)

    @contextmanager
    def busy(self, name, **options):
        """Takes Snowflake IDs before, during and after the block. No call may fail."""
        done = threading.Event()

        def take():
            self.take("snowflake", name, 25, 2, **options)

        def work():
            while not done.wait(0.02):
                take()

        take()
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(work)
            try:
                yield
            finally:
                done.set()
            job.result()
        take()
