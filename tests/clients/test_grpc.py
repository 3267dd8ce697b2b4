"""The gRPC service, its token rules and its limits, through grpcio."""

import re
import sqlite3
import tempfile
import time
import unittest
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.request import urlopen

import grpc
from grpc import StatusCode
from nivis.v1.ids_pb2 import DecodeRequest, NextRequest, StreamRequest
from nivis.v1.ids_pb2_grpc import IdsStub
from node import PATIENCE, Node, eventually

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
# Without this a client takes its window from measured bandwidth, up to many megabytes.
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0)]
SHOP = [("authorization", "Bearer shop-token")]


def metric(node: Node, name: str) -> float:
    with urlopen(f"http://{node.http}/metrics", timeout=PATIENCE) as reply:
        lines = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", reply.read().decode(), re.MULTILINE)
    return sum(map(float, lines))


class Grpc(unittest.TestCase):
    def channel(self, node: Node) -> grpc.Channel:
        options = [*SMALL_WINDOW, ("grpc.use_local_subchannel_pool", 1)]
        return self.enterContext(grpc.insecure_channel(node.http, options))

    @contextmanager
    def refused(self, code: StatusCode, text: str = "") -> Iterator[None]:
        with self.assertRaises(grpc.RpcError) as caught:
            yield
        self.assertEqual(caught.exception.code(), code, caught.exception)
        self.assertIn(text, caught.exception.details())

    def test_single_batch_and_stream_continue_one_counter(self) -> None:
        ids = IdsStub(self.channel(Node(self)))
        self.assertEqual(ids.Next(NextRequest(name="segment")).ids, [1])
        self.assertEqual(ids.Next(NextRequest(name="segment", count=2)).ids, [2, 3])
        batches = ids.Stream(StreamRequest(name="segment", count=5, batch_size=2))
        self.assertEqual([batch.ids for batch in batches], [[4, 5], [6, 7], [8]])
        sizes = [len(batch.ids) for batch in ids.Stream(StreamRequest(count=5000))]
        self.assertEqual(sizes, [4096, 904])

    def test_keys_and_text_ids(self) -> None:
        config = "[generators.invoices]\nkind = 'serial'\npattern = 'FP-{key}-{seq:1}'"
        ids = IdsStub(self.channel(Node(self, config)))
        batch = ids.Next(NextRequest(name="invoices", count=2, key="SH"))
        self.assertEqual((batch.ids, batch.texts), ([], ["FP-SH-1", "FP-SH-2"]))
        stream = ids.Stream(StreamRequest(name="invoices", key="SH", batch_size=7))
        self.assertEqual(next(stream).texts[-1], "FP-SH-9")
        with self.refused(StatusCode.OUT_OF_RANGE):
            next(stream)

    def test_a_date_chooses_the_period(self) -> None:
        config = "[generators.a]\nkind = 'serial'\npattern = '{yy}-{seq}'\nmax_backdate = '18000d'"
        ids = IdsStub(self.channel(Node(self, config)))
        self.assertEqual(ids.Next(NextRequest(name="a", date="2025-03-31")).texts, ["25-1"])
        stream = ids.Stream(StreamRequest(name="a", date="2025-01-01", count=1))
        self.assertEqual(next(stream).texts, ["25-2"])
        with self.refused(StatusCode.INVALID_ARGUMENT):
            ids.Next(NextRequest(name="a", date="31.3.2025"))

    def test_a_request_id_gets_its_number_again(self) -> None:
        config = "[generators.a]\nkind = 'serial'\npattern = 'N{seq}'\nledger = true"
        ids = IdsStub(self.channel(Node(self, config)))
        numbers = [ids.Next(NextRequest(name="a", request=request)).texts[0] for request in "xyx"]
        self.assertEqual(numbers, ["N1", "N2", "N1"])
        with self.refused(StatusCode.INVALID_ARGUMENT):
            ids.Next(NextRequest(name="segment", request="x"))

    def client(self, settings: str) -> tuple[Path, IdsStub]:
        """The token file of a named client, and a node that knows it."""
        file = Path(self.enterContext(tempfile.TemporaryDirectory())) / "token"
        file.write_text("shop-token")
        node = Node(self, f"[clients.shop]\ntoken_file = '{file}'\n{settings}")
        return file, IdsStub(self.channel(node))

    def test_calls_and_streams_share_a_clients_rate_and_generators(self) -> None:
        _, ids = self.client("rate = '10/d'\ngenerators = ['segment']")
        with self.refused(StatusCode.PERMISSION_DENIED):
            next(ids.Stream(StreamRequest(name="ulid"), metadata=SHOP))
        with self.refused(StatusCode.INVALID_ARGUMENT, "can never fit"):
            ids.Next(NextRequest(name="segment", count=11), metadata=SHOP)
        self.assertEqual(ids.Next(NextRequest(name="segment", count=3), metadata=SHOP).ids[-1], 3)
        stream = ids.Stream(StreamRequest(name="segment", batch_size=3), metadata=SHOP)
        self.assertEqual([next(stream).ids[-1], next(stream).ids[-1]], [6, 9])
        with self.refused(StatusCode.RESOURCE_EXHAUSTED, "1 left"):
            next(stream)
        with self.refused(StatusCode.RESOURCE_EXHAUSTED):
            ids.Next(NextRequest(name="segment", count=2), metadata=SHOP)
        self.assertEqual(ids.Next(NextRequest(name="segment"), metadata=SHOP).ids, [10])

    def test_a_stream_outlives_a_reload_but_not_its_token(self) -> None:
        file, ids = self.client("")
        stream = ids.Stream(StreamRequest(name="segment"), metadata=SHOP)

        def rotate_to(tokens: str, new: str) -> None:
            def is_accepted() -> bool:
                call = ids.Next.future(NextRequest(), metadata=[("authorization", f"Bearer {new}")])
                return call.exception() is None

            file.write_text(tokens)
            eventually(is_accepted)
            # More than the stream can have issued before the reload.
            for _ in range(200):
                next(stream)

        rotate_to("shop-token\nsecond", "second")
        with self.refused(StatusCode.UNAUTHENTICATED):
            rotate_to("third", "third")

    def test_decode(self) -> None:
        ids = IdsStub(self.channel(Node(self)))
        decoded = ids.Decode(DecodeRequest(id="175928847299117063", layout="discord"))
        self.assertEqual(
            (decoded.unix_ms, decoded.time), (1462015105796, "2016-04-30T11:18:25.796Z")
        )
        self.assertEqual(decoded.fields, {"worker": "1", "process": "0", "sequence": "7"})
        self.assertFalse(decoded.assumed)
        guessed = ids.Decode(DecodeRequest(id="175928847299117063"))
        self.assertEqual((guessed.layout, guessed.assumed), ("twitter", True))
        others = {other.layout: other.time for other in guessed.alternatives}
        self.assertEqual(others["discord"], decoded.time)
        latest = ids.Decode(DecodeRequest(id="7ZZZZZZZZZZZZZZZZZZZZZZZZZ"))
        self.assertEqual(latest.time, "+010889-08-02T05:31:50.655Z")
        timeless = ids.Decode(DecodeRequest(id=ids.Next(NextRequest(name="uuid4")).texts[0]))
        self.assertFalse(timeless.HasField("unix_ms"))
        with self.refused(StatusCode.INVALID_ARGUMENT):
            ids.Decode(DecodeRequest(id="1", layout="nope"))

    def test_a_stream_issues_only_as_fast_as_it_is_read(self) -> None:
        node = Node(self)
        ids = IdsStub(self.channel(node))
        stream = ids.Stream(StreamRequest())
        last = next(stream).ids[-1]

        def has_stalled() -> bool:
            before = metric(node, "nivis_ids_total")
            time.sleep(0.5)
            return metric(node, "nivis_ids_total") == before

        eventually(has_stalled)
        issued = int(metric(node, "nivis_ids_total"))
        self.assertIn(issued, range(4096, 200_000))
        self.assertEqual(len(IdsStub(self.channel(node)).Next(NextRequest()).ids), 1)
        for _ in range(2 * issued // 4096):
            batch = next(stream).ids
            self.assertLess(last, batch[0])
            last = batch[-1]

    def test_unread_streams_hold_bounded_memory(self) -> None:
        node = Node(self, "[generators.snowflake]\nlanes = 16")
        ids = IdsStub(self.channel(node))
        streams = [ids.Stream(StreamRequest(batch_size=100_000)) for _ in range(200)]
        other = IdsStub(self.channel(node))

        def large_batch_is_served() -> bool:
            return other.Next.future(NextRequest(count=2000)).code() is StatusCode.OK

        eventually(lambda: not large_batch_is_served())
        with self.refused(StatusCode.UNAVAILABLE, "unsent replies"):
            eventually(lambda: not other.Next(NextRequest(count=2000)))
        self.assertEqual(len(other.Next(NextRequest(count=1000)).ids), 1000)
        for stream in streams:
            stream.cancel()
        eventually(large_batch_is_served)

    def test_requests_past_a_limit(self) -> None:
        ids = IdsStub(self.channel(Node(self, "[server]\nmax_count = 3")))
        for request, code, text in [
            (NextRequest(count=4), StatusCode.INVALID_ARGUMENT, "ask for 1 to 3"),
            (NextRequest(name="x" * 4000), StatusCode.INVALID_ARGUMENT, "a name of 4000 bytes"),
            (NextRequest(name="gene", key="x" * 4000), StatusCode.INVALID_ARGUMENT, "a key of"),
            (NextRequest(name="x" * 20_000), StatusCode.OUT_OF_RANGE, "16384"),
            (NextRequest(name="订单\r\n"), StatusCode.INVALID_ARGUMENT, ""),
            (NextRequest(name="nope"), StatusCode.NOT_FOUND, "nope"),
        ]:
            with self.subTest(text=text), self.refused(code, text):
                ids.Next(request)
        with self.refused(StatusCode.INVALID_ARGUMENT, "ask for 1 to 3"):
            next(ids.Stream(StreamRequest(batch_size=4)))
        with self.assertRaises(grpc.RpcError):
            ids.Next(NextRequest(), metadata=[("padding", "x" * 20_000)])
        self.assertEqual([len(batch.ids) for batch in ids.Stream(StreamRequest(count=4))], [3, 1])

    def test_connections_past_the_limit(self) -> None:
        node = Node(self, "[server]\nmax_connections = 1")
        first = IdsStub(self.channel(node))
        first.Next(NextRequest())
        with self.refused(StatusCode.UNAVAILABLE):
            IdsStub(self.channel(node)).Next(NextRequest())
        self.assertEqual(len(first.Next(NextRequest()).ids), 1)

    def test_an_idle_connection_is_closed(self) -> None:
        node = Node(self, "[server]\nidle_timeout = '1s'")
        channel = self.channel(node)
        states: list[grpc.ChannelConnectivity] = []
        IdsStub(channel).Next(NextRequest())
        channel.subscribe(states.append)
        eventually(lambda: grpc.ChannelConnectivity.IDLE in states)
        self.assertEqual(len(IdsStub(channel).Next(NextRequest()).ids), 1)

    def test_a_client_that_stops_reading_is_dropped(self) -> None:
        node = Node(self, "[server]\nclient_timeout = '1s'")
        stream = IdsStub(self.channel(node)).Stream(StreamRequest(), timeout=PATIENCE)
        next(stream)
        eventually(lambda: metric(node, "nivis_connections") == 1)
        with self.refused(StatusCode.UNAVAILABLE):
            for _ in stream:
                pass

    def test_callers_past_max_waiting(self) -> None:
        config = "timeout = '60s'\n[server]\nmax_waiting = 1\n"
        node = Node(self, config + "[generators.strict]\nkind = 'segment'\nordering = 'strict'")
        ids, request = IdsStub(self.channel(node)), NextRequest(name="strict")
        ids.Next(request)
        with closing(sqlite3.connect(node.folder / "ids.db", timeout=PATIENCE)) as store:
            store.execute("BEGIN IMMEDIATE")
            waiting = ids.Next.future(request)
            eventually(lambda: metric(node, "nivis_waiting_callers") == 1)
            with self.refused(StatusCode.UNAVAILABLE, "max_waiting"):
                ids.Next(request)
        self.assertEqual(waiting.result().ids, [2])

    def test_every_service_needs_the_token(self) -> None:
        channel = self.channel(Node(self, NIVIS_TOKEN="user", NIVIS_ADMIN_TOKEN="admin"))
        list_services = b"\x3a\x00"
        for method, message in [
            ("nivis.v1.Ids/Next", b""),
            ("nivis.v1.Ids/Stream", b""),
            ("nivis.v1.Ids/Decode", DecodeRequest(id="1").SerializeToString()),
            ("grpc.health.v1.Health/Check", b""),
            ("grpc.reflection.v1.ServerReflection/ServerReflectionInfo", list_services),
            ("grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", list_services),
        ]:
            call = channel.unary_stream(f"/{method}")
            for metadata in [], [("authorization", "Bearer wrong")]:
                with self.subTest(method=method), self.refused(StatusCode.UNAUTHENTICATED):
                    next(call(message, metadata=metadata))
            for token in "user", "admin":
                self.assertTrue(
                    next(call(message, metadata=[("authorization", f"Bearer {token}")]))
                )

    def test_reversing_a_scrambled_id_needs_the_admin_token(self) -> None:
        config = "[generators.t]\nkind = 'segment'\nscramble = { key_env = 'KEY', digits = 12 }"
        for admin in {}, {"NIVIS_ADMIN_TOKEN": "admin"}:
            ids = IdsStub(self.channel(Node(self, config, KEY="2b" * 16, **admin)))
            batch = ids.Next(NextRequest(name="t"))
            request = DecodeRequest(id=str([*batch.ids, *batch.texts][0]), generator="t")
            with self.refused(StatusCode.PERMISSION_DENIED, "admin token"):
                ids.Decode(request)
        decoded = ids.Decode(request, metadata=[("authorization", "Bearer admin")])
        self.assertIn("1", decoded.fields.values())

    def test_a_stop_is_announced_and_ends_streams(self) -> None:
        node = Node(self)
        channel = self.channel(node)
        with self.refused(StatusCode.NOT_FOUND):
            channel.unary_unary("/grpc.health.v1.Health/Check")(b"\x0a\x04nope")
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=PATIENCE)
        stream = IdsStub(channel).Stream(StreamRequest(), timeout=PATIENCE)
        self.assertEqual((next(watch), len(next(stream).ids)), (SERVING, 4096))
        node.process.terminate()
        with self.refused(StatusCode.UNAVAILABLE, "stopping"):
            for _ in stream:
                pass
        self.assertEqual(list(watch), [NOT_SERVING])
        self.assertEqual(node.process.wait(PATIENCE), 0)
