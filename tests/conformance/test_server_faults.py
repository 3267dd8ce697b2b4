"""Things that happen to the servers, or on the way to them."""

import itertools
import signal
import time

from proxy import Proxy
from scenario import (
    IMPATIENT,
    SHORT_WINDOW,
    WINDOW_SECONDS,
    FakeClock,
    Scenario,
    eventually,
    time_of,
)


class ServerFaults(Scenario):
    def setUp(self):
        super().setUp()
        self.configure(ids=SHORT_WINDOW, tags="kind = 'segment'\nstep = 50\nmax_step = 50")

    def test_restarts_fail_no_call(self):
        nodes = [self.node(), self.node()]
        clients = self.clients(*nodes)
        counting = self.clients(*nodes)
        with clients.busy("ids"):
            for index, stop in itertools.product((0, 1), (signal.SIGTERM, signal.SIGKILL)):
                nodes[index].process.send_signal(stop)
                # Each node lends from its own range, so these may fall at a failover.
                counting.take("segment", "tags", 120, rising=False)
                counting.take("order", "order", rising=False)
                nodes[index].process.wait()
                nodes[index] = self.node(replacing=nodes[index])
                self.take_from(nodes[index], "ids")
                self.take_from(nodes[index], "tags")
        clients.await_fresh("ids")
        self.assert_granted("ids")

    def test_all_servers_gone_for_longer_than_a_window(self):
        nodes = [self.node(), self.node()]
        clients = self.clients(*nodes)
        with clients.busy("ids"):
            for node in nodes:
                self.kill(node)
            self.await_lapse("ids", clients)
            time.sleep(WINDOW_SECONDS)
        clients.take("snowflake", "ids", 10_000)
        with clients.busy("ids"):
            self.take_from(self.node(replacing=nodes[1]), "ids")
        clients.await_fresh("ids")
        self.assert_granted("ids")

    def test_a_server_dies_between_writing_a_renewal_and_answering(self):
        dying = self.node()
        first, second = Proxy(self, dying), Proxy(self, self.node())
        clients = self.clients(first, second)

        def lost():
            return {r.body["handle"] for r in first.requests if r.fate == "lose_reply"}

        with clients.busy("ids"):
            first.fate = lambda path: "lose_reply" if path.endswith("/renew") else "forward"
            eventually(lambda: len(lost()) >= len(clients), "each client had lost a renewal")
            self.kill(dying)
        clients.await_fresh("ids")
        self.assert_granted("ids")
        turns = [
            (request.body["handle"], request.body["turn"])
            for request in first.requests + second.requests
            if "turn" in request.body
        ]
        self.assertEqual(len(turns), len(set(turns)), "a turn was sent twice")

    def test_spoilt_replies_lead_to_the_next_server(self):
        node = self.node()
        fates = ["lose_reply", "cut_reply", "page", "welcome", "redirect", "forward"]
        proxies = [Proxy(self, node) for _ in fates]
        for proxy, fate in zip(proxies, fates, strict=True):
            proxy.always(fate)
        clients = self.clients(*proxies)
        clients.take("snowflake", "ids", 100)
        clients.take("segment", "tags", 200)
        clients.take("order", "order", 3)
        self.assert_granted("ids")

        claims = [[r.body for r in proxy.requests if "nonce" in r.body] for proxy in proxies]
        for fate, bodies in zip(fates, claims, strict=True):
            self.assertEqual({body["pid"] for body in bodies}, {d.pid for d in clients}, fate)
        nonces = [body["nonce"] for bodies in claims for body in bodies]
        self.assertEqual(len(nonces), len(set(nonces)), "a nonce was sent twice")
        # Once a server has answered, it is the first to be asked.
        self.assertEqual([r for r in proxies[0].requests if "/v1/ids/" in r.path], [])

        for proxy, fate in zip(proxies, fates[1:] + fates[:1], strict=True):
            proxy.always(fate)
        clients.take("order", "order", 3)

    def test_a_server_that_hangs_is_left_for_another(self):
        node = self.node()
        proxy = Proxy(self, node)
        clients = self.clients(proxy, node, NIVIS_TIMEOUT_MS="2000")
        clients.take_patiently("snowflake", "ids")
        proxy.always("hang")
        clients.await_fresh("ids")
        clients.take_patiently("segment", "tags")
        self.assertIn("hang", {request.fate for request in proxy.requests})
        self.assert_granted("ids")

    def test_every_wait_ends_though_the_only_server_hangs_or_trickles(self):
        proxy = Proxy(self, self.node())
        clients = self.clients(proxy, **IMPATIENT)
        clients.take_patiently("snowflake", "snowflake")
        proxy.always("hang")
        clients.fail("unavailable", "segment", "tags")
        proxy.always("trickle")
        clients.fail("unavailable", "order", "order")
        clients.fail("unavailable", "snowflake", "ids")
        clients.take("snowflake", "snowflake", 1000)
        clients.end()

    def test_steps_of_the_servers_clock_fail_no_call(self):
        clock = FakeClock(self.folder / "clock")
        node = self.node(**clock.environment)
        clients = self.clients(node)
        with clients.busy("ids"):
            for offset in (-1.5, 0, 50 * 86400, 0):
                clock.set(offset)
                time.sleep(0.4)
                self.take_from(node, "ids")
        clients.await_fresh("ids")
        self.assertLess(time_of(max(self.issuers["ids"])), time.time() + 60)

        clock.set(-8 * 3600)
        time.sleep(0.4)
        # Enough to fill ticks, which a client may not wait eight hours to leave.
        clients.take("snowflake", "ids", 20_000)
        self.take_from(node, "ids")
        self.assert_granted("ids")
