"""Asks the last release's binary and today's the same questions, and compares the answers."""

import os
import re
import tempfile
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

import command_line
import configuration
import http_api
import resp
import rpc
from facts import Fact, Facts, losses
from program import Program

T = TypeVar("T")
Extractor = Callable[[Program], Facts]

RELEASE = Path(os.environ["NIVIS_BASELINE_BIN"]).resolve(strict=True)
TODAY = Path(os.environ["NIVIS_BIN"]).resolve(strict=True)


def ask(binary: Path, question: Callable[[Program], T]) -> T:
    with tempfile.TemporaryDirectory() as folder:
        return question(Program(binary, Path(folder)))


@cache
def surface(binary: Path, extractor: Extractor) -> set[Fact]:
    return ask(binary, lambda program: set(extractor(program)))


class NothingIsLost(unittest.TestCase):
    def compare(self, extractor: Extractor, at_least: int, *known: Fact) -> None:
        """An extractor that went blind would find no loss, so it must find enough facts in the
        release, and the `known` ones among them."""
        self.assertNotEqual(RELEASE, TODAY)
        with ThreadPoolExecutor() as pool:
            released, today = pool.map(surface, [RELEASE, TODAY], [extractor] * 2)
        print(f"{extractor.__name__}: {len(released)} facts, {len(today - released)} added")
        self.assertGreaterEqual(len(released), at_least)
        self.assertLessEqual(set(known), released)
        if lost := losses(released, today):
            self.fail("\n".join(["programs written against the last release would break:", *lost]))

    def test_commands_and_flags(self) -> None:
        self.compare(
            command_line.flags,
            500,
            ("nivis next --count", "has the short form -n"),
            ("nivis next --store", "reads NIVIS_STORE"),
            ("nivis next argument 1", "has the default snowflake"),
            ("nivis counter add --ordering", "takes strict"),
        )

    def test_exit_statuses_and_json(self) -> None:
        self.compare(
            command_line.runs,
            1500,
            ("nivis next nothing", "exits with 1"),
            ("nivis counter list --json [users].next", "has the type string"),
        )

    def test_configuration_keys(self) -> None:
        self.compare(
            configuration.keys,
            250,
            ("leaf.segment", "takes true"),
            ("server.max_count", "reads NIVIS_MAX_COUNT"),
            ("generators.g.on_clock_back of the kind order", 'takes "switch-worker"'),
            ("generators.g.scramble.digits of the kind segment", "exists"),
        )

    def test_store_urls(self) -> None:
        self.compare(
            configuration.store_urls,
            120,
            ("sqlite:", "takes timeout"),
            ("redis://", "takes sentinel"),
            ("postgres://", "takes sslrootcert=a"),
        )

    def test_openapi_document(self) -> None:
        count = "GET /v1/ids/{name} query parameter count"
        self.compare(http_api.openapi, 900, (count, "has the type integer"))

    def test_http_replies(self) -> None:
        self.compare(http_api.replies, 1500, ("GET /v1/ids/nothing 404 .code", 'is "not_found"'))

    def test_leaf_routes(self) -> None:
        self.compare(http_api.leaf, 100, ("GET /db", "has max as column 2"))

    def test_metrics(self) -> None:
        self.compare(http_api.metrics, 150, ("nivis_ids_total", "has the type counter"))

    def test_grpc(self) -> None:
        self.compare(rpc.services, 150, ("nivis.v1.Batch.texts", "has the number 2"))

    def test_redis_protocol(self) -> None:
        self.compare(resp.commands, 180, ("RESP3 INCR snowflake", "answers an integer"))


class TheListsAreComplete(unittest.TestCase):
    """When the baseline moves, these name what the new release needs added to the lists."""

    def test_every_command_is_run_and_with_json_if_it_has_that_flag(self) -> None:
        lines = [f"nivis {line} " for line in command_line.TIMELESS + command_line.STATEFUL]
        for subject, _ in surface(RELEASE, command_line.flags):
            command = re.split(" --| argument", subject)[0]
            needed = "--json" if subject.endswith("--json") else ""
            is_run = any(line.startswith(f"{command} ") and needed in line for line in lines)
            self.assertTrue(is_run, subject)

    def test_every_route_is_asked(self) -> None:
        for path, methods in ask(RELEASE, http_api.document)["paths"].items():
            for method in methods:
                route = f"{method.upper()} {re.sub('{.*?}', '[^/]+', path)}($|[? ])"
                self.assertTrue(any(re.match(route, line) for line in http_api.API), route)


class ALossIsNamed(unittest.TestCase):
    """The release is compared with doctored copies of itself."""

    def doctored(self, extractor: Extractor, edits: str) -> list[str]:
        """The losses of a program that prints what the release prints, edited by sed."""
        wrapper = Path(self.enterContext(tempfile.TemporaryDirectory())) / "nivis"
        wrapper.write_text(
            f"#!/bin/sh\n'{RELEASE}' \"$@\" >out 2>err\nstatus=$?\n"
            f"sed -E '{edits}' out\nsed -E '{edits}' err >&2\nexit $status\n"
        )
        wrapper.chmod(0o755)
        return losses(surface(RELEASE, extractor), surface(wrapper, extractor))

    def test_in_the_help(self) -> None:
        edits = "/--adopt-window-store/d; s/-n, --count/-c, --count/; s/How many/The number of/"
        self.assertEqual(
            self.doctored(command_line.flags, edits),
            [
                "nivis next --count: no longer has the short form -n; now has the short form -c",
                "nivis workers --adopt-window-store: is gone",
            ],
        )

    def test_in_a_commands_json(self) -> None:
        edits = r's/"next":"9000"/"added":1,"next":9000/'
        self.assertEqual(
            self.doctored(command_line.runs, edits),
            [
                "nivis counter list --json [users].next: no longer has the type string; "
                "now has the type integer"
            ],
        )

    def test_in_a_list_of_options(self) -> None:
        self.assertEqual(
            self.doctored(configuration.store_urls, "s/, prefix,/,/; s/This store takes/Use/"),
            [f"{scheme}://: no longer takes prefix" for scheme in ["redis", "rediss"]],
        )

    def test_in_the_openapi_document(self) -> None:
        api = ask(RELEASE, http_api.document)
        released = set(http_api.of_document(api))
        schemas = api["components"]["schemas"]
        schemas["WorkerRow"]["properties"]["pid"]["type"] = ["integer", "null"]
        schemas["WorkerRow"]["properties"]["added"] = {"type": "string"}
        schemas["NewTag"]["required"].append("step")
        self.assertEqual(
            losses(released, http_api.of_document(api)),
            [
                "GET /v1/workers 200 application/json .workers[].pid: no longer has the type "
                "integer; now has the type integer or null",
                "POST /v1/counters body application/json .step: no longer is optional",
            ],
        )

    def test_in_the_metrics_whatever_their_order_and_help(self) -> None:
        page = ask(RELEASE, http_api.page)
        lines = [line for line in reversed(page.splitlines()) if not line.startswith("# HELP")]
        changed = "\n".join(lines).replace("nivis_ready", "nivis_up").replace("{version=", "{v=")
        self.assertEqual(
            [loss.split(":")[0] for loss in losses(*map(http_api.of_page, [page, changed]))],
            ["nivis_build_info", "nivis_ready"],
        )
