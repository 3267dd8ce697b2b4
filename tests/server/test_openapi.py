"""The server answers as /openapi.json says, whatever it is sent."""

import unittest

from serving import ADMIN_TOKEN, Node, succeed

# A schema cannot say which strings are IDs, layouts or usable names, so 400 is a fair answer to some that it allows.
SETTINGS = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "404", "409"]
"""
CONFIG = """
[server]
lend = true
[generators.snowflake]
[generators.segment]
[generators.serial]
[generators.invoices]
kind = "serial"
pattern = "INV-UK-{seq:5}"
ledger = true
"""


class OpenApi(unittest.TestCase):
    def test_schemathesis_finds_no_mismatch(self) -> None:
        node = Node(self, CONFIG)
        node.ask("/v1/ids/serial")
        node.ask("/v1/ids/invoices?count=2")
        (node.folder / "schemathesis.toml").write_text(SETTINGS)
        report = succeed(
            self,
            *(
                "schemathesis",
                "run",
                f"{node.url}/openapi.json",
                "--checks",
                "all",
                "--seed",
                "1",
            ),
            *(
                "--max-examples",
                "40",
                "--suppress-health-check",
                "all",
                "--request-timeout",
                "60",
            ),
            *("--header", f"Authorization: Bearer {ADMIN_TOKEN}"),
            folder=node.folder,
        )
        self.assertRegex(report, r"Tested: (1[2-9]|2\d)")
