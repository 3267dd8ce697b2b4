"""The files in deploy/, judged by the tools of the systems that they are for."""

import os
import re
import tempfile
import unittest
from pathlib import Path

from serving import ROOT, Node, succeed

RULES = (ROOT / "deploy/alerts.yml").read_text()


class Deploy(unittest.TestCase):
    def test_alerts_fire_when_they_should(self) -> None:
        succeed(self, "promtool", "check", "rules", "deploy/alerts.yml")
        succeed(self, "promtool", "test", "rules", "tests/server/alerts.test.yml")

    def test_every_alert_has_advice(self) -> None:
        manual = (ROOT / "docs/operations.md").read_text()
        alerts = re.findall(r"alert: (\w+)", RULES)
        self.assertEqual(re.findall(r"^\| `(Nivis\w+)`", manual, re.MULTILINE), alerts)

    def test_metrics_are_well_formed_documented_and_enough_for_the_alerts(self) -> None:
        node = Node(self, "[generators.snowflake]\n[generators.segment]\n[generators.serial]")
        node.ask("/v1/ids/serial")
        page = node.ask("/metrics")
        succeed(self, "promtool", "check", "metrics", stdin=page)
        served = set(re.findall(r"^nivis_\w+", page, re.MULTILINE))
        self.assertEqual(set(re.findall(r"nivis_\w+", RULES)) - served, set())
        manual = (ROOT / "docs/operations.md").read_text()
        self.assertEqual(
            [name for name in re.findall(r"# TYPE (\w+)", page) if f"`{name}`" not in manual],
            [],
        )

    def test_systemd_accepts_the_unit(self) -> None:
        unit = Path(self.enterContext(tempfile.TemporaryDirectory())) / "nivis.service"
        binary = str(Path(os.environ["NIVIS_BIN"]).resolve())
        unit.write_text(
            (ROOT / "deploy/nivis.service").read_text().replace("/usr/local/bin/nivis", binary)
        )
        # It exits with 0 after most complaints, and complains of other units too.
        self.assertNotIn("nivis.service", succeed(self, "systemd-analyze", "verify", unit))
