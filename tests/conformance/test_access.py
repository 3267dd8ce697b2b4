"""Tokens, closed lending, TLS, and requests that the server refuses."""

import re

from driving import LANGUAGES
from scenario import IMPATIENT, Scenario, eventually
from serving import TOKEN, succeed


class Access(Scenario):
    def test_a_wrong_token_is_refused_and_never_shown(self):
        node = self.node()
        for token in ("not-the-token", None):
            clients = self.clients(node, NIVIS_TOKEN=token)
            for kind in ("snowflake", "segment", "order"):
                for driver, message in clients.fail("unauthenticated", kind, kind).items():
                    self.assertNotIn("not-the-token", message + driver.log.read_text(), driver)

    def test_closed_lending_says_how_to_open_it_and_then_works(self):
        self.configure(server="")
        node = self.node()
        clients = self.clients(node)
        for driver, message in clients.fail("forbidden", "snowflake", "snowflake").items():
            self.assertIn("lend", message, driver)
        clients.take("order", "order")

        self.kill(node)
        self.node(replacing=node, NIVIS_LEND="true")
        clients.take("snowflake", "snowflake", 100)

    def test_a_refusal_reaches_the_caller_and_spoils_nothing(self):
        token = self.folder / "billing.token"
        token.write_text("billing-token\n")
        self.configure(
            server=f"[clients.billing]\ntoken_file = '{token}'\n"
            "generators = ['billing-*']\nmay = ['borrow']",
            **{"billing-ids": "", "billing-text": "prefix = 'b_'"},
        )
        clients = self.clients(self.node(), NIVIS_TOKEN="billing-token")
        clients.fail("forbidden", "snowflake", "snowflake")
        clients.fail("forbidden", "generator", "billing-ids")
        clients.fail("not_found", "snowflake", "billing-nothing")
        clients.fail("invalid_input", "segment", "billing-ids")
        clients.fail("invalid_input", "snowflake", "billing-text")
        clients.take("snowflake", "billing-ids", 100)

    def test_a_rate_slows_callers_down_and_fails_them_only_at_their_timeout(self):
        tables = ""
        for name, rate in [("brisk", "40/s"), ("spent", "1/d")]:
            token = self.folder / name
            token.write_text(name)
            tables += f"[clients.{name}]\ntoken_file = '{token}'\nrate = '{rate}'\n"
            tables += "may = ['issue', 'borrow']\n"
        self.configure(server=tables)
        node = self.node()
        clients = self.clients(node, NIVIS_TOKEN="brisk")

        def refusals():
            return re.search(r'"brisk",code="rate_limited"} (\d+)', node.ask("/metrics"))[1]

        for kind in ("snowflake", "segment", "order"):
            before = refusals()

            def some_were_refused():
                clients.take(kind, kind, 15, rising=False)
                return refusals() != before

            eventually(some_were_refused, f"the rate held back a {kind}")
        self.assertEqual(self.workers("snowflake").keys(), {node.process.pid})

        self.clients(node, languages=LANGUAGES[:1], NIVIS_TOKEN="spent").take("order", "order")
        clients = self.clients(node, NIVIS_TOKEN="spent", **IMPATIENT)
        for kind in ("segment", "order"):
            silent = set(clients)

            def all_blame_the_rate():
                said = clients.fail("unavailable", kind, kind)
                silent.difference_update(it for it in said if "rate_limited" in said[it])
                return not silent

            eventually(all_blame_the_rate, "every client named the cause")

    def test_tls_with_a_private_authority(self):
        def certify(name, *options):
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
            files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
            succeed(self, "openssl", "req", "-x509", *key, *files, *options, folder=self.folder)
            return str(self.folder / f"{name}.pem")

        def serve(name, address):
            certificate = certify(
                name,
                *("-CA", "authority.pem", "-CAkey", "authority.key"),
                *("-addext", f"subjectAltName=IP:{address}"),
                *("-addext", "basicConstraints=CA:FALSE"),
            )
            node = self.node(
                NIVIS_HTTP="127.0.0.1:0",
                NIVIS_TLS_CERT_FILE=certificate,
                NIVIS_TLS_KEY_FILE=str(self.folder / f"{name}.key"),
            )
            return node.url.replace("http:", "https:")

        authority = certify("authority", "-addext", "keyUsage=keyCertSign")
        url, misnamed = serve("node", "127.0.0.1"), serve("misnamed", "127.0.0.2")
        clients = self.clients(url, NIVIS_CA_FILE=authority)
        doubters = [
            self.clients(url, **IMPATIENT),
            self.clients(misnamed, NIVIS_CA_FILE=authority, **IMPATIENT),
        ]
        clients.take("snowflake", "snowflake", 100)
        clients.take("order", "order", 3)
        clients.end()
        workers = self.workers("snowflake")
        self.assertEqual({workers[driver.pid]["state"] for driver in clients}, {"released"})

        for doubting in doubters:
            silent = set(doubting)

            def all_blame_the_certificate():
                for driver, said in doubting.fail("unavailable", "snowflake", "snowflake").items():
                    self.assertNotIn(TOKEN, said, driver)
                    if any(word in said.lower() for word in ("certif", "subject alternative")):
                        silent.discard(driver)
                return not silent

            eventually(all_blame_the_certificate, "every client named the cause")
