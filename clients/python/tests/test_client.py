"""Arguments, replies and packaging. tests/conformance has what all clients must do."""

import copy
import logging
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path
from unittest import mock

from scripted import WINDOW, scripted, values

import nivis

SERVERS = os.environ["NIVIS_SERVERS"]
logging.getLogger("nivis").addHandler(logging.NullHandler())


class Client(unittest.TestCase):
    def refusal(self, code, call, *arguments, **options):
        with self.assertRaises(nivis.Error) as caught:
            call(*arguments, **options)
        self.assertEqual(caught.exception.code, code, caught.exception)
        return str(caught.exception)

    def test_the_first_example_of_the_readme(self):
        readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
        example = readme.split("```python")[1].split("```")[0]
        program = example.replace("http://127.0.0.1:8080", SERVERS).replace("    ", "    last = ")
        names = {}
        exec(program, names)
        self.assertRegex(names["last"], r"^\d{25}$")

    def test_each_kind_of_handle(self):
        with nivis.connect([SERVERS]) as client:
            snowflake = client.snowflake("snowflake").next_id()
            gene = client.gene("gene").next_id(1_000_004)
            counted = client.segment("segment").next_id()
            number = client.order("order").next_id(42)
        self.assertEqual([type(each) for each in (snowflake, gene, counted)], [int] * 3)
        self.assertEqual(gene % 128, 1_000_004 % 128)
        self.assertRegex(number, r"^\d{17}0042\d{4}$")
        self.assertIs(client.snowflake("snowflake"), client.snowflake("snowflake"))
        self.refusal("closed", client.snowflake("snowflake").next_id)
        self.assertNotIn("nivis snowflake", [thread.name for thread in threading.enumerate()])

    def test_bad_arguments_are_refused_at_once(self):
        urls = ["", "ids:8080", "ftp://ids", "http://", "http://ids:99999", "http://ids:0", 7]
        urls += [
            "http://ids/?a",
            "http://ids/#a",
            "http://i ds",
            "http://[::1",
            "http://a,http://b",
        ]
        for servers in [[], "", None, *([url] for url in urls)]:
            self.assertIn("http://ids:8080", self.refusal("invalid_input", nivis.connect, servers))
        for timeout in (0, -1, float("nan"), float("inf"), "5", None):
            self.refusal("invalid_input", nivis.connect, SERVERS, timeout=timeout)
        for ca in ("", "no-such.pem", __file__, 7):
            self.refusal("invalid_input", nivis.connect, SERVERS, ca=ca)

        client, requests = scripted(self, lambda path: (200, WINDOW))
        for name in ("", None, 7, "\ud800"):
            self.refusal("invalid_input", client.snowflake, name)
        for key in (-1, 2**64, 1.0, "1", None):
            self.refusal("invalid_input", client.gene("gene").next_id, key)
        for key in (1.0, True, b"SH"):
            self.refusal("invalid_input", client.serial("serial").next_id, key)
        self.assertEqual(requests, [])

    def test_secrets_stay_out_of_messages(self):
        for token in ("secret\r\nX-Other: 1", b"secret", "", " "):
            self.assertNotIn("secret", self.refusal("invalid_input", nivis.connect, SERVERS, token))
        for url in ("http://me:secret@ids", "http://ids/?token=secret", "http://ids#secret"):
            self.assertNotIn("secret", self.refusal("invalid_input", nivis.connect, url))

        client, _ = scripted(self, lambda path: (502, b"<p>Bearer secret</p>"), timeout=0.3)
        with self.assertLogs("nivis") as logs:
            while not logs.output:
                said = self.refusal("unavailable", client.snowflake("ids").next_id)
        self.assertNotIn("secret", said + "".join(logs.output))

    def test_no_id_comes_of_a_reply_that_cannot_be_read(self):
        bad = [(200, b"<html>"), (404, b"<html>"), (200, b"\xff"), (200, []), (200, None)]
        bad += [(200, {"type": "later"}), (200, values(1, 0)), (200, {**values(1, 1), "runs": []})]
        bad += [(200, values(-1, 5)), (200, {**values(1, 1), "runs": [{"first": 1e18}]})]
        bad += [(200, {**WINDOW, key: 0}) for key in ("sequences", "tick_ms")]
        bad += [(200, {**WINDOW, "horizon": None}), (200, {"type": "fetch"})]
        bad += [(503, {"code": "no_worker", "detail": "none is free"})]
        for reply in bad:
            replies = iter([reply])
            client, _ = scripted(self, lambda path: next(replies, (200, values(900, 100))))
            self.assertEqual(client.snowflake("ids").next_id(), 900, reply)

    def test_the_error_names_the_last_cause_and_can_cross_processes(self):
        problem = {"code": "store", "detail": "the disk is full"}
        client, _ = scripted(self, lambda path: (500, problem), timeout=0.2)
        for handle in (client.segment("ids"), client.order("order")):
            said = (self.refusal("unavailable", handle.next_id) for _ in range(300))
            self.assertTrue(any("the disk is full" in message for message in said))
        error = pickle.loads(pickle.dumps(nivis.Error("closed", "text")))
        self.assertEqual((error.code, str(error)), ("closed", "text"))

    def test_a_hanging_name_lookup_obeys_the_timeout(self):
        over = threading.Event()
        self.addCleanup(over.set)
        with mock.patch.object(socket, "getaddrinfo", lambda *arguments: over.wait() and []):
            with nivis.connect(SERVERS, timeout=0.1) as client:
                self.assertIn("timed out", self.refusal("unavailable", client.order("o").next_id))

    def test_fetches_share_a_connection(self):
        client, requests = scripted(self, lambda path: (200, {"ids": ["a"]}))
        for _ in range(5):
            client.serial("a/b").next_id("c&d")
        [(path, _)] = {(path, address) for path, _, address in requests}
        self.assertEqual(path, "/v1/ids/a%2Fb?key=c%26d")

    def test_values_are_borrowed_again_at_half(self):
        replies = iter([values(1, 10), values(101, 1000)])
        client, requests = scripted(self, lambda path: (200, next(replies)))
        ids = client.segment("ids")
        self.assertEqual([ids.next_id() for _ in range(6)], [1, 2, 3, 4, 5, 6])
        deadline = time.monotonic() + 60
        while len(requests) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual((requests[1][1]["drawn"], requests[1][1]["last_id"]), (6, "10"))
        rest = [ids.next_id() for _ in range(6)]
        self.assertEqual(rest, sorted(set(rest)))
        self.assertLessEqual(set(rest), {7, 8, 9, 10, *range(101, 110)})

    def test_held_values_are_issued_though_no_thread_can_start(self):
        client, _ = scripted(self, lambda path: (200, values(1, 10)))
        ids = client.segment("starved")
        ids.next_id()
        while any(thread.name == "nivis starved" for thread in threading.enumerate()):
            time.sleep(0.01)
        with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError):
            self.assertEqual([ids.next_id() for _ in range(9)], list(range(2, 11)))
            self.assertIn("no thread", self.refusal("unavailable", ids.next_id))

    def test_a_refused_borrow_is_not_repeated_for_every_call(self):
        replies, refusal = iter([(200, values(1, 400))]), {"code": "forbidden", "detail": "no"}
        client, requests = scripted(self, lambda path: next(replies, (403, refusal)))
        ids, began = client.segment("ids"), time.monotonic()
        for call in range(350):
            ids.next_id()
            time.sleep(0.002 if call > 200 else 0)
        # Six pauses are shorter than a second, and all later ones take a second.
        self.assertLessEqual(len(requests), 8 + time.monotonic() - began)

    def test_closing_from_inside_a_call_still_releases(self):
        client, requests = scripted(self, lambda path: (200, WINDOW))
        client.snowflake("ids").next_id()
        with mock.patch("atexit.unregister") as unregister:
            # As a signal handler may find it.
            with client._origin.grants["snowflake", "ids"]._lock:
                client.close()
            unregister.assert_not_called()
        client.close()
        self.assertEqual(requests[-1][0], "/v1/grants/ids/release")

    def test_a_window_is_used_to_its_horizon_and_released_with_its_last_id(self):
        narrow = {**WINDOW, "tick_ms": 1000, "sequences": 3, "max_lead_ms": 10**6}
        narrow.update(coast_from=5_000_000, horizon=5_002_000)
        refusal = (403, {"code": "forbidden", "detail": "no longer"})
        client, requests = scripted(
            self, lambda path: refusal if "renew" in path else (200, narrow)
        )
        ids, issued = client.snowflake("ids"), []
        self.refusal("forbidden", lambda: [issued.append(ids.next_id()) for _ in range(7)])
        granted = [
            tick << 22 | 7 << 12 | sequence for tick in (5000, 5001) for sequence in range(3)
        ]
        self.assertEqual(issued, [each for each in granted if each in issued])
        # A renewal that interrupts a call may cost it one value.
        self.assertGreaterEqual(len(issued), 4)
        client.close()
        path, body, _ = requests[-1]
        self.assertEqual((path, body["last_id"]), ("/v1/grants/ids/release", str(granted[-1])))

    def test_a_handle_cannot_be_copied_with_its_grant(self):
        with nivis.connect(SERVERS) as client:
            ids = client.snowflake("snowflake")
            ids.next_id()
            self.assertRaises(TypeError, pickle.dumps, ids)
            self.assertRaises(TypeError, copy.deepcopy, ids)
            twin = copy.copy(ids)
            self.assertEqual(len({each.next_id() for each in [ids, twin] * 1000}), 2000)

    def test_the_package_is_typed_and_leaves_room_for_grpc_stubs(self):
        self.assertTrue((Path(nivis.__file__).parent / "py.typed").exists())
        with tempfile.TemporaryDirectory() as folder:
            stubs = Path(folder, "nivis/v1")
            stubs.mkdir(parents=True)
            (stubs / "ids_pb2.py").touch()
            program = "import nivis.v1.ids_pb2; nivis.connect"
            subprocess.run([sys.executable, "-c", program], cwd=folder, check=True)
