"""Every kind of ID, while all is well."""

import socket
import time

from proxy import Proxy
from scenario import ONE_WORKER_EACH, SHORT_WINDOW, Scenario, time_of, worker_of

KEYS = [0, 5, 133, 1_000_004, 1785223470585921538, 2**63 + 5, 2**64 - 1]


class Issuing(Scenario):
    def test_threads_share_a_window_that_names_their_process(self):
        self.configure(ids="")
        node, other = self.node(), self.node()
        proxy = Proxy(self, node, prefix="/behind/a/prefix")
        clients = self.clients(proxy, other)
        began = time.time()
        taken = clients.take("snowflake", "ids", 6000, threads=8)
        self.take_from(node, "ids", 5000)
        self.take_from(other, "ids", 5000)

        claims = [request for request in proxy.requests if request.path.endswith("/grants/ids")]
        self.assertEqual(len(claims), len(clients))
        workers = self.workers("ids")
        for driver, ids in taken.items():
            row = workers[driver.pid]
            self.assertEqual((row["host"], row["state"]), (socket.gethostname(), "held"), driver)
            self.assertEqual(set(map(worker_of, ids)), {row["worker"]}, driver)
            self.assertGreater(time_of(min(ids)), began - 1, driver)
            self.assertLess(time_of(max(ids)), time.time() + 1.1, driver)
            holder = self.decode("ids", ids[-1:])[0]["holder"]
            self.assertEqual((holder["host"], holder["pid"]), (socket.gethostname(), driver.pid))

    def test_genes_route_with_their_keys(self):
        gene, hundred = "kind = 'gene'\n", "kind = 'gene'\nshards = 100\n"
        nothing_to_lend = "worker_range = [0, 0]"
        self.configure(
            bits=gene,
            hundred=hundred,
            wide=gene + "layout = 'time:41,worker:5,sequence:7,gene:10'",
            bits_in_batches=gene + nothing_to_lend,
            hundred_in_batches=hundred + nothing_to_lend,
        )
        shards = dict(bits=128, hundred=100, wide=1024, bits_in_batches=128, hundred_in_batches=100)
        node = self.node()
        clients = self.clients(node)
        for name, count in shards.items():
            gene_bits = 10 if name == "wide" else 7
            for key in KEYS:
                self.take_from(node, name, 40, key)
                for driver, ids in clients.take("gene", name, 40, 2, key).items():
                    self.assertEqual({i % count for i in ids}, {key % count}, (driver, name, key))
            # Whatever the keys are, the bits above the gene must differ.
            ids = self.issuers[name]
            self.assertEqual(len({i >> gene_bits for i in ids}), len(ids), name)
            self.assert_granted(name)

    def test_other_layouts_and_ticks(self):
        layouts = dict(
            sony="layout = 'sonyflake'",
            js="layout = 'js53'",
            seconds="layout = 'time:31,worker:19,sequence:13'\ntick = '1s'\nepoch = 1700000000123",
            worker_first="layout = 'worker:10,time:41,sequence:12'",
            split="layout = 'time:41,region:3,sequence:4,host:7'\n" + SHORT_WINDOW,
        )
        self.configure(**layouts)
        node = self.node()
        clients = self.clients(node)
        for name in layouts:
            began = time.time()
            # Several ticks' worth, in most of these.
            taken = clients.take("snowflake", name, 1500, 2, rising=name != "split")
            self.take_from(node, name)
            self.assert_granted(name)
            for read in self.decode(name, [max(ids) for ids in taken.values()]):
                self.assertLess(began - 2, read["unix_ms"] / 1000, read)
                self.assertLess(read["unix_ms"] / 1000, time.time() + 2, read)
        self.assertLess(max(self.issuers["js"]), 2**53)

    def test_a_burst_runs_no_further_ahead_than_max_lead(self):
        self.configure(ids="layout = 'time:41,worker:21,sequence:1'\nmax_lead = '100ms'")
        clients = self.clients(self.node())
        for driver, ids in clients.take("snowflake", "ids", 1500).items():
            self.assertLess(time_of(ids[-1]), time.time() + 0.15, driver)

    def test_slow_traffic_spreads_over_the_low_bits_unless_told_not_to(self):
        self.configure(ids="", classic="sequence_start = 'zero'")
        clients = self.clients(self.node())
        remainders = {driver: set() for driver in clients}
        for _ in range(60):
            time.sleep(0.003)
            for driver, [each] in clients.take("snowflake", "ids").items():
                remainders[driver].add(each % 1024 // 128)
        for driver, seen in remainders.items():
            self.assertGreater(len(seen), 4, driver)
        for driver, [each] in clients.take("snowflake", "classic").items():
            self.assertEqual(each % 4096, 0, driver)

    def test_segments(self):
        segment = "kind = 'segment'\n"
        self.configure(
            small=segment + "step = 10",
            high=segment + f"start = {2**63 - 10**9}",
            strided=segment + "increment = 7\noffset = 3\nstep = 100",
            strict=segment + "ordering = 'strict'",
        )
        node = self.node()
        clients = self.clients(node, self.node())
        for name in ("small", "high", "strided"):
            self.take_from(node, name)
            clients.take("segment", name, 500, threads=8)
            self.take_from(node, name)
            clients.take("segment", name, 500)
        self.assertGreaterEqual(min(self.issuers["high"]), 2**63 - 10**9)
        self.assertEqual({each % 7 for each in self.issuers["strided"]}, {3})

        in_turn = [clients.only(d).take("segment", "strict")[d][0] for d in clients * 3]
        self.assertEqual(in_turn, list(range(1, len(in_turn) + 1)))
        clients.take("segment", "strict", 5, threads=4)

    def test_other_kinds_are_fetched_as_text(self):
        odd_name = "订单/50%+a?b#c"
        self.configure(
            invoices="kind = 'serial'\npattern = 'FP-{key}-{seq:4}'",
            prefixed="prefix = 'cus_'",
            **{odd_name: ""},
        )
        clients = self.clients(self.node())
        for kind, name, key, shape in [
            ("order", "order", 42, r"\d{17}0042\d{4}"),
            ("order", "order", None, r"\d{17}0000\d{4}"),
            ("serial", "invoices", "SH", r"FP-SH-\d{4}"),
            ("generator", "uuid7", None, r"[0-9a-f-]{36}"),
            ("generator", "prefixed", None, r"cus_\w+"),
            ("generator", "gene", 2**64 - 1, r"\d{19}"),
            ("generator", odd_name, None, r"\d{19}"),
        ]:
            for driver, ids in clients.take(kind, name, 3, 2, key, rising=False).items():
                for each in ids:
                    self.assertRegex(each, f"^{shape}$", driver)
        clients.fail("invalid_input", "serial", "invoices", key="SH&count=2")
        clients.take("snowflake", odd_name, 10)

    def test_close_and_exit_give_the_worker_id_to_the_next_process(self):
        # Each burst ends ahead of the clock, which is where the next holder must start.
        self.configure(ids=ONE_WORKER_EACH + "layout = 'time:41,worker:21,sequence:1'")
        node = self.node()
        for ending in ("close", "end"):
            clients = self.clients(node)
            clients.take("segment", "segment")
            clients.take("snowflake", "ids", 1500)
            getattr(clients, ending)()
            workers = self.workers("ids")
            for driver in clients:
                self.assertEqual(workers[driver.pid]["state"], "released", (driver, ending))
            self.assert_granted("ids")
            if ending == "close":
                clients.close()
                for kind, name in [
                    ("snowflake", "ids"),
                    ("segment", "segment"),
                    ("order", "order"),
                ]:
                    clients.fail("closed", kind, name)
                clients.fail("closed", "snowflake", "snowflake")
                clients.end()
