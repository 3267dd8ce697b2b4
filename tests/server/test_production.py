"""The production setup of docs/operations.md, run from the page's own text, under load."""

import json
import re
import shutil
import threading
import unittest
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from hosting import Client, Process, blocks, certify, free_port, public_copy, scratch, wait_for
from hosts import NAME, Database, Host, Nginx, shell, with_addresses
from serving import ROOT

(
    MAKE_DATABASE,
    CONFIG,
    SET_UP,
    START,
    CALL,
    RELOAD,
    RESTART,
    ADD_WITNESS,
    BACK_UP,
    RESTORE,
    REMOVE_WITNESS,
) = blocks("operations.md", "A production setup")

# How many IDs each request takes. The segment's are enough to need new ranges all the time.
BATCHES = {"orders": 10, "accounts": 300, "invoices": 1}


class Load:
    """A caller for each generator, through nginx. It keeps every ID and every refusal."""

    def __init__(self, test: unittest.TestCase, nginx: Nginx, token: str) -> None:
        self.test, self.nginx, self.token = test, nginx, token
        self.ids: dict[str, list[str]] = {name: [] for name in BATCHES}
        self.refusals: list[tuple[str, int, str]] = []
        self.in_a_row: Counter[str] = Counter()
        self.finished = threading.Event()
        pool = test.enterContext(ThreadPoolExecutor(len(BATCHES)))
        test.addCleanup(self.finished.set)
        self.callers = [pool.submit(self.call, name) for name in BATCHES]

    def call(self, name: str) -> None:
        with self.nginx.connect() as client:
            while not self.finished.wait(0.05):
                path = f"/v1/ids/{name}?count={BATCHES[name]}"
                status, body = client.ask(path, self.token, "POST")
                if status == 200:
                    self.ids[name] += json.loads(body)["ids"]
                    self.in_a_row[name] += 1
                else:
                    self.refusals.append((name, status, body))
                    self.in_a_row[name] = 0

    def ask_once(self, name: str) -> int:
        with self.nginx.connect() as client:
            return client.ask(f"/v1/ids/{name}", self.token)[0]

    def settle(self) -> None:
        """Waits until each caller has had many more answers, and no refusal between them."""

        def is_settled() -> bool:
            for caller in filter(lambda caller: caller.done(), self.callers):
                caller.result()
            return all(self.in_a_row[name] >= 8 for name in BATCHES)

        self.in_a_row.clear()
        wait_for("every generator to issue", is_settled, lambda: str(self.refusals[-3:]))

    @contextmanager
    def step(self, *may_fail: str) -> Iterator[None]:
        """A step during which only these generators are refused, and after which no ID repeats."""
        self.settle()
        self.refusals.clear()
        yield
        self.settle()
        unexpected = [refusal for refusal in self.refusals if refusal[0] not in may_fail]
        self.test.assertEqual(unexpected[:3], [], self.nginx.server.log()[-2000:])
        for name, ids in self.ids.items():
            repeated = [each for each, count in Counter(ids[:]).items() if count > 1]
            self.test.assertEqual(repeated[:3], [], f"{name} repeated IDs")


class Production(unittest.TestCase):
    def setUp(self) -> None:
        self.today = public_copy(self)
        self.secrets = scratch(self)
        certify(self, self.secrets, f"DNS:{NAME}", "IP:127.0.0.1")
        self.store, self.witness = Database(self, self.secrets), Database(self, self.secrets)
        self.config = CONFIG
        for host, role, database in ("db1", "store", self.store), ("db2", "witness", self.witness):
            database.run(MAKE_DATABASE, stdin=f"p@ss {role}\n" * 2)
            (self.secrets / f"{role}.password").write_text(f"p@ss {role}\n")
            self.config = self.config.replace(f"{host}.internal:5432", f"127.0.0.1:{database.port}")
        self.hosts = [Host(self) for _ in range(3)]

    def bring_up(self, program: Path, config: str, set_up: str) -> Load:
        first = self.hosts[0]
        for host in self.hosts:
            host.install(program)
        shutil.copytree(self.secrets, first.etc, dirs_exist_ok=True)
        first.configure(config)
        first.run(set_up)
        for host in self.hosts[1:]:
            for file in first.etc.iterdir():
                text = file.read_text().replace(str(first.root), str(host.root))
                (host.etc / file.name).write_text(text.replace(f":{first.port}", f":{host.port}"))
        for host in self.hosts:
            host.run(START)
        for host in self.hosts:
            host.wait_until_ready()
        self.nginx = Nginx(self, self.hosts, self.secrets)
        return Load(self, self.nginx, (first.etc / "token").read_text().strip())

    def roll(self, program: Path, config: str) -> None:
        for host in self.hosts:
            host.install(program)
            host.configure(config)
            host.run(RESTART)

    def restore(self, database: Database) -> None:
        def losses() -> int:
            return sum(host.log().count("are level again") for host in self.hosts)

        before = losses()
        database.run(RESTORE)
        wait_for("a node to mend the loss", lambda: losses() > before, self.hosts[0].log)

    def test_a_new_setup_is_scraped_and_reloaded_and_outlives_an_outage_and_a_restore(self) -> None:
        load = self.bring_up(self.today, self.config, SET_UP)
        etc = self.hosts[0].etc
        self.assertRegex((etc / "nivis.toml").read_text(), r'^store_id = "[0-9a-f]{16}"\n')
        prometheus, port = self.start_prometheus()
        call = CALL.replace("curl", f"curl --connect-to ::127.0.0.1:{self.nginx.port}")
        load.ids["orders"] += json.loads(shell(call, etc, etc, env={}))["ids"]
        with self.nginx.connect() as client:
            self.assertEqual(client.ask("/v1/ids/orders")[0], 401)
            self.assertEqual(client.ask("/metrics")[0], 401)

        self.witness.run(BACK_UP)
        with load.step():
            for host in self.hosts:
                with (host.etc / "nivis.toml").open("a") as config:
                    config.write('[generators.events]\nkind = "snowflake"\n')
                host.run(RELOAD)
            path = "/v1/ids/events"
            wait_for(
                "the new generator",
                lambda: all(host.ask(path, load.token)[0] == 200 for host in self.hosts),
                self.hosts[0].log,
            )
        with load.step("accounts", "invoices"):
            self.store.stop()
            # Every node refuses these at once, and nginx must not take them all for dead.
            with ThreadPoolExecutor(6) as pool:
                statuses = set(pool.map(lambda _: load.ask_once("invoices"), range(6)))
            self.assertEqual((statuses, load.ask_once("orders")), ({503}, 200))
            self.store.start()
        with load.step("accounts", "invoices"):
            self.restore(self.witness)

        def scraped() -> list[str]:
            with Client(port) as client:
                status, body = client.ask('/api/v1/query?query=nivis_ready{job="nivis"}')
            return json.loads(body)["data"]["result"] if status == 200 else []

        prometheus.wait_for("three nodes to be scraped", lambda: len(scraped()) == 3)

    def start_prometheus(self) -> tuple[Process, int]:
        folder, port = scratch(self), free_port()
        config = with_addresses("prometheus.yml", self.hosts).replace("15s", "2s")
        (folder / "prometheus.yml").write_text(config)
        shutil.copy(ROOT / "deploy/alerts.yml", folder)
        shutil.copy(self.hosts[0].etc / "prometheus.token", folder / "nivis.token")
        shutil.copy(self.secrets / "ca.crt", folder / "nivis-ca.crt")
        flags = f"--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:{port}"
        return Process(self, ["prometheus", *flags.split()], cwd=folder), port

    def test_the_last_release_is_upgraded_restored_and_rolled_back_to(self) -> None:
        release = public_copy(self, "NIVIS_BASELINE_BIN")
        old = re.sub(r"^witness = .*\n|^\[clients\.(.*\n)*", "", self.config, flags=re.MULTILINE)
        load = self.bring_up(release, old, SET_UP[: SET_UP.index("nivis store sync")])
        first = self.hosts[0]
        # From before the witness, so the restored store does not even know that it has one.
        self.store.run(BACK_UP)

        with load.step():
            self.roll(self.today, old)
        with load.step("accounts", "invoices"):
            for host in self.hosts:
                host.configure(self.config)
            printed = first.run(ADD_WITNESS)
            [store_id] = re.findall(r'store_id = "\w+"', printed)
            self.roll(self.today, f"{store_id}\n{self.config}")
        with load.step("accounts", "invoices"):
            self.restore(self.store)

        # Now no node is left that remembers what the store will lose.
        self.store.run(BACK_UP)
        with load.step(*BATCHES):
            for host in self.hosts:
                host.stop()
            self.store.run(RESTORE)
            for host in self.hosts:
                host.start()
            for host in self.hosts:
                host.wait_until_ready()

        with load.step("accounts", "invoices"):
            first.run(REMOVE_WITNESS)
            self.roll(release, old)
        print({name: len(ids) for name, ids in load.ids.items()}, "IDs, none repeated")
