"""Runs recipes/Recipes.java on Redis and on nivis, and compares what its clients are told."""

import socket
import subprocess
import tempfile
import unittest
from collections import defaultdict

from node import CLIENTS, Node, eventually

JAVA = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{CLIENTS}/recipes:{CLIENTS}/recipes/*"]
AUTO_CREATE = "[server]\nauto_create = true\n"


class Recipes(unittest.TestCase):
    def start_redis(self) -> str:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        folder = self.enterContext(tempfile.TemporaryDirectory())
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
        server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        ping = ["redis-cli", "-p", port, "ping"]
        eventually(lambda: subprocess.run(ping, capture_output=True, check=False).returncode == 0)
        return port

    def test_each_recipe_works_as_on_redis_or_throws(self) -> None:
        nodes = [Node(self, AUTO_CREATE + "expire = 'restart'"), Node(self, AUTO_CREATE)]
        redis, (restarting, ignoring) = self.start_redis(), [n.resp.split(":")[1] for n in nodes]
        done = subprocess.run(
            [*JAVA, "Recipes", redis, restarting, ignoring],
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stderr[-3000:])
        results: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for line in done.stdout.splitlines():
            port, needs, name, text = line.split("\t")
            results[needs, name][port] = text
        self.assertEqual(len(results), 51)

        for (needs, name), result in results.items():
            with self.subTest(name):
                self.assertNotRegex(result[redis], "threw|hung")
                if needs == "REDIS":
                    self.assertRegex(result[restarting], "^threw .*ERR ")
                    self.assertRegex(result[ignoring], "^threw .*ERR ")
                    continue
                self.assertEqual(result[restarting], result[redis])
                if needs == "COUNTING":
                    self.assertEqual(result[ignoring], result[redis])
                else:
                    self.assertNotEqual(result[ignoring], result[redis])
                    self.assertNotRegex(result[ignoring], "threw|hung")

        logs = [(node.folder / "log").read_text() for node in nodes]
        self.assertEqual([log.count("RIdGenerator") for log in logs], [1, 1])
        self.assertEqual([log.count("to expire, but it will not") for log in logs], [0, 1])
