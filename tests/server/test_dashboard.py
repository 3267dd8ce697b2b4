"""The dashboard, in a real browser."""

import json
import math
import os
import re
import signal
import socket
import time
from datetime import datetime
from urllib.parse import quote

from browsing import PHONE, InBrowser, MariaDb, Nginx
from hosting import wait_for
from playwright.sync_api import expect
from serving import TOKEN, Node, succeed

CONFIG = """
[generators.events]
kind = "snowflake"
epoch = "2020-01-01T00:00:00Z"
worker_range = [549, 560]
[generators.orders]
kind = "order"
timezone = "Asia/Shanghai"
[generators.users]
kind = "segment"
step = 50000
[generators.invoices]
kind = "serial"
pattern = "FP/{yyyy}/{seq:6}"
"""
CLIENTS = """
[clients.support]
token_env = "SUPPORT_TOKEN"
may = ["decode"]
"""
HOSTILE = "<script>window.hacked=1</script><img src=x onerror=window.hacked=1>"
# As a JavaScript number it would become …921500.
FOREIGN_ID = "1785223470585921538"
DISCORD_ID = "175928847299117063"


def issue(node: Node, path: str) -> str:
    return str(json.loads(node.ask(f"/v1/ids/{path}"))["ids"][0])


class Dashboard(InBrowser):
    def assert_chinese(self, *names: str) -> None:
        """The page shows no English word but `names`, and those of programs and formats."""
        shown = self.page.evaluate(
            """() => [...document.querySelectorAll("body *:not(option, .mono, .mono *)")]
                 .filter((node) => node.checkVisibility())
                 .flatMap((node) => [...node.childNodes].map((it) => it.nodeValue ?? "")
                   .concat(node.placeholder ?? "", node.dataset.label ?? "")).join(" ")"""
        )
        shown = re.sub("“nivis [a-z ]+”", "", shown.replace(socket.gethostname(), ""))
        allowed = {"nivis", "English", "ID", "UTC", "HTTP", *names}
        allowed |= {"snowflake", "gene", "order", "segment", "serial", "objectid", "uuid", "ulid"}
        self.assertEqual(set(re.findall("[A-Za-z]{2,}", shown)) - allowed, set())

    def test_the_keyboard_alone_signs_in_decodes_searches_and_signs_out(self) -> None:
        node = Node(self, CONFIG)
        self.visit(node.url, "wrong")
        page, keys = self.page, self.page.keyboard
        expect(page.locator("#token-problem")).to_have_text("That token was not accepted.")
        self.assertNotIn("events", page.content())
        self.assert_legible("sign-in")
        self.sign_in(TOKEN)
        expect(page.get_by_role("status")).to_have_text("Healthy")
        self.assertNotIn(TOKEN, page.content() + page.url)

        def tab_to(label: str, key: str = "Tab") -> None:
            named = "(it) => (it.labels?.[0] ?? it).textContent"
            for _ in range(40):
                keys.press(key)
                if page.locator(":focus").evaluate(named).startswith(label):
                    return
            self.fail(f"the keyboard does not reach {label}")

        tab_to("Paste an ID")
        keys.insert_text(DISCORD_ID)
        expect(page.locator("#decoded")).to_contain_text("A guess")
        tab_to("discord")
        keys.press("Enter")
        expect(page.locator("#decoded h3")).to_have_text(["Read as discord"])
        expect(page.get_by_label("Read as")).to_be_focused()
        tab_to("Search generators and tags")
        keys.insert_text("INVO")
        expect(page.locator("#found .name b").first).to_have_text("invoices")
        expect(page.locator("#found tbody")).to_have_count(1)

        tab_to("Sign out", "Shift+Tab")
        keys.press("Enter")
        expect(page.locator("#token")).to_be_focused()
        for trace in ("events", "invoices", DISCORD_ID, "ids.db"):
            self.assertNotIn(trace, page.content())
        page.reload()
        expect(page.locator("#token")).to_be_focused()

    def test_a_client_that_may_only_decode_gets_the_true_time_the_worker_and_the_host(self) -> None:
        node = Node(self, CONFIG + CLIENTS, SUPPORT_TOKEN="support-token")
        proxy = Nginx(self, node.url)
        self.visit(proxy.url, "support-token")
        decoded, paste = self.page.locator("#decoded"), self.page.locator("#id").fill
        expect(self.page.locator("#notice")).to_contain_text("may decode IDs")
        expect(self.page.locator("section:visible")).to_have_count(1)

        for name, query in [("orders", "?key=42"), ("events", "")]:
            before = time.time()
            paste(issue(node, name + query))
            after = time.time()
            expect(decoded.locator(".reading")).to_contain_text(f"Generator {name}Confirmed")
            shown = datetime.fromisoformat(self.fact("UTC").inner_text()).timestamp()
            self.assertTrue(before - 2 <= shown <= after + 2, (before, shown, after))
            expect(self.fact("Host")).to_contain_text(f"(pid {node.process.pid})")
        expect(self.fact("Your time")).to_contain_text("UTC+08:00")
        workers = json.loads(node.ask("/v1/workers"))["workers"]
        expect(self.fact("Worker id")).to_have_text(str(workers[0]["worker"]))
        self.assertGreaterEqual(workers[0]["worker"], 549)

        paste(issue(node, "invoices"))
        expect(decoded).to_contain_text("Generator invoices")
        paste(FOREIGN_ID)
        expect(decoded).to_contain_text("A guess")
        self.assert_legible("guess")
        self.page.get_by_label("Read as").select_option(label="leaf")
        expect(decoded.locator(".field b").nth(1)).to_have_text("876")
        bits = "".join(decoded.locator(".bit").all_inner_texts())
        self.assertEqual(bits, f"{int(FOREIGN_ID):063b}")

        self.page.get_by_role("button", name="中文").click()
        self.page.set_viewport_size(PHONE)
        paste("1785223470585920000")
        expect(decoded).to_contain_text("舍入")
        self.assert_chinese("support", "leaf")
        self.assert_legible("rounded-phone")
        paste("不是号码")
        expect(decoded).to_contain_text("无法按所选方式把“不是号码”解析为 ID")
        self.assert_chinese("support")
        self.assertNotRegex(node.ask("/metrics"), 'code="forbidden"} [1-9]')

    def test_names_stay_text_and_a_selection_outlasts_polls_that_reorder_the_rows(self) -> None:
        node = Node(self, CONFIG)
        node.ask("/v1/counters", {"name": HOSTILE})
        issue(node, quote(HOSTILE, safe=""))
        self.visit(node.url, viewport=PHONE)
        self.page.locator("#id").fill("<img src=x>")
        expect(self.page.locator("#decoded")).to_contain_text("<img src=x>")
        expect(self.row(HOSTILE)).to_be_visible()
        self.assertEqual(self.page.locator("main script, main img").count(), 0)
        self.assertIsNone(self.page.evaluate("window.hacked"))
        self.assert_legible("hostile-phone")

        total = self.row("users").locator("td.issuedHere")
        total.select_text()
        issue(node, "users?count=5000")
        expect(self.page.locator("#found .name b").first).to_have_text("users")
        self.assertEqual(self.page.evaluate("getSelection().toString()"), "0")
        self.page.evaluate("getSelection().removeAllRanges()")
        expect(total).to_have_text("5,000")

        # The longest figures that a node can give still fit.
        self.page.route(
            "**/v1/health",
            lambda route: route.fulfill(
                json={**route.fetch().json(), "issued": str(2**64 - 1), "rate": 123_456_789}
            ),
        )
        expect(self.page.locator("#figures")).to_contain_text("18,446,744,073,709,551,615")
        self.assert_legible("long-phone")
        self.page.unroute_all(behavior="ignoreErrors")

    def test_a_frozen_server_and_a_proxys_error_page_never_look_healthy(self) -> None:
        node = Node(self, CONFIG)
        proxy = Nginx(self, node.url)
        self.visit(proxy.url)
        meaning = self.page.locator("#meaning")
        expect(self.verdict).to_have_text("Healthy")
        expect(self.row("events")).to_contain_text("Ready")
        self.page.locator("body").select_text()

        node.process.send_signal(signal.SIGSTOP)
        self.addCleanup(node.process.send_signal, signal.SIGCONT)
        expect(self.verdict).to_have_text("State unknown")
        expect(meaning).to_contain_text(re.compile(r"does not answer.*last true at [\d-]+ [\d:]+"))
        expect(self.row("events")).to_contain_text("Was: Ready")
        expect(self.page.locator("#health .good, #finder .good")).to_have_count(0)
        self.page.get_by_role("button", name="中文").click()
        expect(self.verdict).to_have_text("状态未知")
        self.assert_legible("frozen")
        node.process.send_signal(signal.SIGCONT)
        expect(self.verdict).to_have_text("运行正常")

        node.process.kill()
        expect(meaning).to_contain_text("可能是代理，HTTP 状态码为 502")
        self.assert_chinese("events", "orders", "users", "invoices")
        proxy.kill()
        expect(meaning).to_contain_text("无法连接服务")

    def test_100000_tags_in_a_sql_store_through_a_fall_and_an_outage(self) -> None:
        store = MariaDb(self)
        node, other = (Node(self, NIVIS_STORE=store.url) for _ in range(2))
        store.sql(
            "INSERT INTO leaf_alloc (biz_tag, max_id, step)"
            "SELECT CONCAT('tag-', LPAD(seq, 6, 0)), 1, 1000 FROM seq_1_to_100000"
        )
        node.ask("/api/segment/get/tag-077777")
        issue(node, "tag-077777?count=299")
        issue(other, "tag-099999")
        self.visit(node.url, viewport=PHONE)
        page, names = self.page, self.page.locator("#found .name b")
        checks, search = page.locator("#checks"), page.get_by_role("searchbox").fill
        expect(self.verdict).to_have_text("Healthy")
        expect(checks).to_contain_text("100,000 in the store")
        expect(page.locator("#id")).to_be_in_viewport()
        expect(names.first).to_have_text("tag-077777")
        expect(self.row("tag-077777").locator("td.currentRange")).to_have_text("301 – 1000")
        expect(self.row("tag-077777").locator("td.nextRange")).to_contain_text("1001 – ")
        self.assert_legible("tags-phone")

        search("tag-0999")
        expect(page.locator("#found-count")).to_have_text("100 found, busiest first. Page 1.")
        first_page = names.all_inner_texts()
        page.get_by_role("button", name="Next").click()
        expect(names.first).not_to_have_text(first_page[0])
        self.assertEqual(len({*first_page, *names.all_inner_texts()}), 20)

        # Only the other node meets the fall.
        store.sql("UPDATE leaf_alloc SET max_id = 1 WHERE biz_tag = 'tag-099999'")
        issue(other, "tag-099999?count=200")
        wait_for("the fall", lambda: '"fallen":true' in other.ask("/v1/generators"))
        search("tag-099999")
        page.get_by_role("button", name="Check now").click()
        expect(self.verdict).to_have_text("Needs attention")
        expect(page.locator("#troubles")).to_contain_text(re.compile("tag-099999.*counter raise"))
        expect(self.row("tag-099999").locator(".badge")).to_have_text("Fallen")
        self.assert_legible("fallen-phone")
        raising = ["counter", "raise", "tag-099999", "--to", "10000", "--store", store.url]
        succeed(self, os.environ["NIVIS_BIN"], *raising)
        page.get_by_role("button", name="Check now").click()
        expect(self.verdict).to_have_text("Healthy")
        self.assertEqual(issue(node, "tag-099999"), "10000")

        store.kill()
        page.get_by_role("button", name="中文").click()
        page.set_viewport_size({"width": 1200, "height": 800})
        expect(self.verdict).to_have_text("需要处理")
        expect(checks.locator("li").first).to_contain_text("不可用")
        expect(checks).to_contain_text("无法检查")
        search("tag-012345")
        expect(self.row("tag-012345")).to_be_visible()
        self.assert_chinese("tag")
        self.assert_legible("outage")
        self.assertEqual(issue(node, "tag-077777"), "301")
        self.assertEqual(json.loads(node.ask("/readyz"))["status"], "degraded")

    def test_the_first_screen_shows_a_witness_and_its_outage(self) -> None:
        witness = MariaDb(self)
        node = Node(self, f'witness = "{witness.url}"{CONFIG}')
        self.visit(node.url)
        store_check, witness_check = (self.page.locator("#checks li").nth(n) for n in (0, 1))
        expect(self.verdict).to_have_text("Healthy")
        expect(witness_check).to_contain_text(f"WitnessAnswers{witness.url}")
        expect(witness_check).to_be_in_viewport()

        witness.kill()
        expect(witness_check).to_contain_text("WitnessDown")
        expect(self.verdict).to_have_text("Needs attention")
        expect(store_check).to_contain_text("StoreAnswers")
        expect(self.page.locator("#troubles b").first).to_have_text("Witness")

    def test_a_browser_opens_leafs_pages_with_the_token_as_its_password(self) -> None:
        node = Node(self, CONFIG)
        issue(node, "users")
        self.visit(node.url, None, http_credentials={"username": "me", "password": TOKEN})
        for path in ("/cache", "/db"):
            self.page.goto(node.url + path)
            expect(self.page.get_by_role("cell", name="users")).to_be_visible()
        self.page.goto(f"{node.url}/api/segment/get/users")
        expect(self.page.locator("body")).to_contain_text("unauthenticated")

    def test_it_plots_rates_and_lists_workers_on_a_server_without_a_token(self) -> None:
        node = Node(self, CONFIG, NIVIS_TOKEN="")
        self.visit(node.url, None)
        self.page.locator("#id").fill(issue(node, "events"))
        expect(self.page.locator("#holders")).to_contain_text(f"(pid {node.process.pid})")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_hidden()
        plot, began = self.row("events").locator("polyline"), time.monotonic()

        def issue_in_waves() -> bool:
            seconds = time.monotonic() - began
            wave = 1.3 + math.sin(seconds / 7) * math.cos(seconds / 3)
            for name, count in [("events", 4000 * wave), ("users", 600 * (2.6 - wave))]:
                issue(node, f"{name}?count={int(count)}")
            issue(node, "invoices")
            # A picture is better with the whole minute that a plot holds.
            return plot.count() > 0 and (seconds > 75 or "NIVIS_SCREENSHOTS" not in os.environ)

        while not issue_in_waves():
            self.assertLess(time.monotonic() - began, 120)
            self.page.wait_for_timeout(50)
        expect(self.row("events").locator("td.perSecond")).to_have_text(re.compile("^[1-9]"))
        self.assert_legible("dashboard")
