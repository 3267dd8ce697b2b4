"""Real clients with their default settings, and the programs in examples/."""

import json
import sys
import unittest
from collections.abc import Sequence
from pathlib import Path

import redis
from node import CLIENTS, GRPCURL, Node, run

EXAMPLES = Path(__file__).parents[2] / "examples"
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{CLIENTS}/classes:{CLIENTS}/jars/*"]
AUTO_CREATE = "[server]\nauto_create = true"
COUNTERS: dict[str, Sequence[object]] = {
    "jedis": [*JAVA, "JedisIncr"],
    "lettuce": [*JAVA, "LettuceIncr"],
    "go-redis": [CLIENTS / "bin/incr"],
    "ioredis": ["node", EXAMPLES / "node/incr.js"],
    "redis-py": [sys.executable, EXAMPLES / "python/incr.py"],
}


class Clients(unittest.TestCase):
    def test_redis_libraries_count_unchanged(self) -> None:
        urls = [
            f"redis://{Node(self, AUTO_CREATE).resp}",
            f"redis://:secret@{Node(self, AUTO_CREATE, NIVIS_TOKEN='secret').resp}/3",
        ]
        for url in urls:
            for name, program in COUNTERS.items():
                with self.subTest(client=name, url=url):
                    self.assertEqual(run(*program, url, f"order:{name}"), "1 2 12\n")

    def test_redis_py_in_both_protocols(self) -> None:
        url = f"redis://{Node(self).resp}"
        for protocol in (2, 3):
            with redis.Redis.from_url(url, protocol=protocol, health_check_interval=1) as client:
                self.assertLess(client.incr("snowflake"), client.incr("snowflake"))
                self.assertIsNone(client.get("none"))
                self.assertEqual(client.info()["role"], "master")
                with self.assertRaisesRegex(redis.ResponseError, "NEXT"):
                    client.incr("uuid7")

    def test_redis_cli_and_redis_benchmark(self) -> None:
        port = Node(self, AUTO_CREATE).resp.split(":")[1]
        cli = ["redis-cli", "-p", port]
        self.assertEqual(run(*cli, "incr", "a"), "1\n")
        self.assertEqual(run(*cli, "-3", "next", "a", "count", 2), "2\n3\n")
        benchmark = ["redis-benchmark", "-p", port, "-q", "-n", 1600]
        run(*benchmark, "-t", "ping,incr")
        run(*benchmark, "-t", "incr", "-P", 16)
        # The last pipelines in flight may overshoot.
        self.assertIn(int(run(*cli, "get", "counter:__rand_int__")), range(3200, 3200 + 50 * 17))

    def test_hutool_reads_time_datacenter_and_worker(self) -> None:
        node = Node(self, "[generators.snowflake]\nlayout = 'hutool'\ndatacenter = 3\nworker = 7")
        text = run("redis-cli", "-u", f"redis://{node.resp}", "next", "snowflake").strip()
        request = json.dumps({"id": text, "generator": "snowflake"})
        ours = json.loads(
            run(GRPCURL, "-plaintext", "-d", request, node.http, "nivis.v1.Ids/Decode")
        )
        self.assertEqual(run(*JAVA, "HutoolDecode", text), f"{ours['unixMs']} 3 7\n")

    def test_grpcurl_finds_everything_by_reflection(self) -> None:
        node = Node(self)
        grpcurl = [GRPCURL, "-plaintext"]
        services = run(*grpcurl, node.http, "list").split()
        self.assertLessEqual({"nivis.v1.Ids", "grpc.health.v1.Health"}, set(services))
        health = run(*grpcurl, node.http, "grpc.health.v1.Health/Check")
        self.assertEqual(json.loads(health), {"status": "SERVING"})
        self.assertEqual(len(json.loads(run(*grpcurl, node.http, "nivis.v1.Ids/Next"))["ids"]), 1)
        request = '{"name": "ulid", "count": 5, "batch_size": 2}'
        stream = run(*grpcurl, "-d", request, node.http, "nivis.v1.Ids/Stream")
        self.assertEqual(stream.count('"texts"'), 3)

    def test_redis_and_grpc_clients_over_tls(self) -> None:
        folder = Node(self).folder
        cert, key = folder / "cert.pem", folder / "key.pem"
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
        names = ["-subj", "/CN=nivis", "-addext", "subjectAltName=IP:127.0.0.1"]
        run("openssl", "req", "-x509", *new_key, *names, "-out", cert)
        node = Node(self, f"[server]\ntls_cert_file = '{cert}'\ntls_key_file = '{key}'")
        cli = ["redis-cli", "--tls", "--cacert", cert, "-p", node.resp.split(":")[1]]
        first = int(run(*cli, "incr", "snowflake"))
        second = json.loads(run(GRPCURL, "-cacert", cert, node.http, "nivis.v1.Ids/Next"))
        self.assertLess(first, int(second["ids"][0]))
