"""Tests of chart.py. Run them through scripts/checks/chart."""

import json
import unittest
from pathlib import Path

from chart import FLAT_OUT, TRAFFIC, medians, traffic


def line(title: str, name: str, median: float) -> str:
    return json.dumps({"title": title, "name": name, "median": median})


class Tables(unittest.TestCase):
    def test_an_order_number_is_not_taken_for_a_snowflake(self) -> None:
        lines = [line(FLAT_OUT, "nivis next_id", 2.7), line("Orders", "nivis next_id", 66.0)]
        self.assertEqual(medians(lines, FLAT_OUT, ("nivis next_id",)), {"nivis next_id": 2.7})

    def test_each_kind_of_traffic_has_its_own_bars(self) -> None:
        lines = [
            line(f"{title}, default settings", name, at)
            for at, title in enumerate(TRAFFIC)
            for name in ("ferroid", "nivis snowflake", "nivis segment")
        ]
        bars = [panel.bars["nivis snowflake"] for panel in traffic(lines)]
        self.assertEqual(bars, [0, 1, 2, 3])

    def test_the_titles_are_those_that_the_benchmarks_print(self) -> None:
        folder = Path(__file__).parent.parent / "crates/nivis-bench/src"
        source = "".join(path.read_text() for path in folder.glob("*.rs"))
        for title in (*TRAFFIC, FLAT_OUT):
            self.assertIn(f'"{title}"', source)
