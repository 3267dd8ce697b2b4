"""Things that happen to a client's process."""

import time

from driving import LANGUAGES, Failure
from proxy import Proxy
from scenario import (
    IMPATIENT,
    ONE_WORKER_EACH,
    SHORT_WINDOW,
    FakeClock,
    Scenario,
    eventually,
    time_of,
    worker_of,
)


class ClientFaults(Scenario):
    def await_windows(self, clients, name):
        """Takes IDs until no client depends on batches, which come from worker id 0."""
        eventually(
            lambda: all(
                worker_of(ids[-1])
                for ids in clients.take("snowflake", name, 50, rising=False).values()
            ),
            "every client had a window",
        )

    def test_steps_of_the_clients_clock_change_nothing(self):
        # Go reads the clock without the C library, so libfaketime leaves its clock alone.
        self.configure(short=SHORT_WINDOW, long="")
        clock = FakeClock(self.folder / "clock")
        clock.set(-3600)
        clients = self.clients(self.node(), **clock.environment)
        began = time.time()
        for offset in (-3600, 0, -1.5, -8 * 3600, 50 * 86400, 0):
            clock.set(offset)
            self.assertAlmostEqual(clock.seen_by_a_process(), time.time() + offset, delta=60)
            for name in ("short", "long"):
                clients.await_fresh(name, after_seconds=0.1)
                self.assertGreater(time_of(min(self.issuers[name])), began - 1)
                self.assertLess(time_of(max(self.issuers[name])), time.time() + 1.1)
        self.assert_granted("short")

    def test_a_freeze_past_the_window_while_others_take_the_worker_ids(self):
        self.configure(ids=SHORT_WINDOW + ONE_WORKER_EACH)
        node = self.node()
        self.take_from(node, "ids")
        proxy = Proxy(self, node)
        sleepers, heirs = self.clients(proxy), self.clients(node)
        self.await_windows(sleepers, "ids")
        with sleepers.frozen():
            self.await_lapse("ids", sleepers)
            self.await_windows(heirs, "ids")
            proxy.always("drop")

        with heirs.busy("ids", rising=False):
            # They wake with no server to tell them that their windows are over.
            sleepers.take("snowflake", "ids", 5000, 2, rising=False)
            proxy.always("forward")
            sleepers.await_fresh("ids", rising=False)
        self.assert_granted("ids")

    def test_killed_clients_are_followed_on_the_same_worker_ids(self):
        self.configure(
            ids=SHORT_WINDOW + ONE_WORKER_EACH, tags="kind = 'segment'\nstep = 100\nmax_step = 100"
        )
        node = self.node()
        self.take_from(node, "ids")
        for clients in [self.clients(node), self.clients(node)]:
            self.await_windows(clients, "ids")
            clients.take("segment", "tags", 130)
            clients.take("snowflake", "ids", 20_000, rising=False)
            for driver in clients:
                driver.kill()
        self.assert_granted("ids")

    def test_without_a_free_worker_id_batches_stay_young_until_one_is_free(self):
        self.configure(ids=ONE_WORKER_EACH)
        node = self.node()
        self.take_from(node, "ids")
        proxy = Proxy(self, node)
        holders, latecomers = self.clients(node), self.clients(proxy)
        self.await_windows(holders, "ids")
        for driver, ids in latecomers.take("snowflake", "ids", 1000, 4).items():
            self.assertEqual(set(map(worker_of, ids)), {0}, driver)
        self.take_from(node, "ids")

        [max_age_ms] = {reply["max_age_ms"] for reply in proxy.replies}
        # Hundreds of values are left, so only their age can end them within these few calls.
        old, idle_since = set(latecomers), time.time()
        for _ in range(5):
            if old:
                time.sleep(max_age_ms / 1000 + 0.1)
                taken = latecomers.take("snowflake", "ids")
                old = {driver for driver, [each] in taken.items() if time_of(each) < idle_since}
        self.assertEqual(old, set())

        holders.close()
        self.await_windows(latecomers, "ids")
        workers = self.workers("ids")
        self.assertEqual({workers[driver.pid]["state"] for driver in latecomers}, {"held"})
        self.assert_granted("ids")

    def test_calls_fail_at_the_horizon_and_at_max_lag_until_a_server_is_back(self):
        self.configure(
            scarce=SHORT_WINDOW + "layout = 'time:41,worker:21,sequence:1'",
            punctual=SHORT_WINDOW + "max_lag = '0s'",
        )
        node = self.node()
        clients = self.clients(node, **IMPATIENT)
        clients.take_patiently("snowflake", "scarce")
        clients.take_patiently("snowflake", "punctual")
        self.kill(node)
        clients.await_unavailable("scarce", 200)
        clients.await_unavailable("punctual", 1)
        self.assert_granted("scarce")

        self.node(replacing=node)
        clients.take_patiently("snowflake", "scarce")
        clients.take_patiently("snowflake", "punctual")

    def test_a_forked_child_gets_its_own_grant_and_leaves_its_parents_alone(self):
        if "python" not in LANGUAGES:
            self.skipTest("only Python forks")
        self.configure(ids="", genes="kind = 'gene'", tags="kind = 'segment'")
        clients = self.clients(self.node(), languages=["python"])
        [parent] = clients
        for how in ("python", "c"):
            for kind, name, key in [
                ("snowflake", "ids", None),
                ("gene", "genes", 5),
                ("segment", "tags", None),
                ("order", "order", None),
            ]:
                count = 10 if kind == "order" else 10_000
                parent.send("fork", how, kind, name, count, key)
                child = int(parent.line())
                answers = [clients.answer(parent, kind, name, count) for _ in range(2)]
                for answer in answers:
                    self.assertNotIsInstance(answer, Failure, (how, kind))
                if kind in ("snowflake", "gene"):
                    holders = self.decode(name, [ids[0] for ids in answers])
                    self.assertEqual([h["holder"]["pid"] for h in holders], [child, parent.pid])
                    workers = self.workers(name)
                    self.assertEqual(workers[child]["state"], "released", how)
                    self.assertEqual(workers[parent.pid]["state"], "held", how)
