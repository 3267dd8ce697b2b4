#!/usr/bin/env python3
"""Draws the figures that bench/run left in a folder as an SVG chart, on stdout."""

import json
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

LABELS_WIDTH, BARS_WIDTH, ROW_HEIGHT = 190, 440, 22
OURS, THEIRS, INK = "#2f6fde", "#aab3c2", "#1d2533"


@dataclass
class Panel:
    title: str
    unit: str
    bars: dict[str, float]


TRAFFIC = (
    "20 calls after a pause of 1 ms",
    "200 calls after a pause of 1 ms",
    "2,000 calls after a pause of 1 ms",
    "A steady million a second",
)
FLAT_OUT = "Snowflake IDs without a pause, one thread, max_lead = 1d and window = 1h"


def medians(lines: list[str], title: str, names: tuple[str, ...]) -> dict[str, float]:
    """Some rows of one table of nivis-bench. Other tables have rows of the same names."""
    rows = {row["name"]: row["median"] for row in map(json.loads, lines) if row["title"] == title}
    return {name: rows[name] for name in names}


def traffic(lines: list[str]) -> list[Panel]:
    titles = (f"{title}, default settings" for title in TRAFFIC)
    names = ("nivis snowflake", "nivis segment", "ferroid")
    return [Panel(title, "ns", medians(lines, title, names)) for title in titles]


def panels(folder: Path) -> list[Panel]:
    lines = (folder / "library.jsonl").read_text().splitlines()
    runs = json.loads((folder / "peers.json").read_text())
    runs |= json.loads((folder / "servers.json").read_text())

    def pair(title: str, row: str, peer: str, unit: str) -> Panel:
        scale = 1000 if unit == "ns" else 1
        return Panel(
            title, unit, {"nivis": runs[row]["us"] * scale, peer: runs[row]["peer_us"] * scale}
        )

    snowflake = medians(
        lines, FLAT_OUT, ("fetch_add", "nivis next_id", "ferroid atomic", "snowflaked")
    )
    snowflake |= {
        peer: runs[f"Snowflake next_id / {peer}"]["peer_us"] * 1000 for peer in ("Hutool", "CosId")
    }
    return [
        *traffic(lines),
        Panel(
            "One Snowflake ID without a pause, with the limits on its rate lifted",
            "ns",
            dict(sorted(snowflake.items(), key=lambda bar: bar[1])),
        ),
        pair(
            "CPU for one HTTP request",
            "HTTP snowflake, CPU per request / nginx",
            "nginx, a constant",
            "µs",
        ),
        pair(
            "CPU for one INCR", "INCR segment, pipeline 1, CPU per request / Redis", "Redis", "µs"
        ),
        pair(
            "One ID in a gRPC stream, with 128 worker ids",
            "gRPC stream, 128 lanes, time per ID / ferroid",
            "ferroid",
            "ns",
        ),
    ]


def draw(all_panels: list[Panel]) -> str:
    shapes = [
        f'<text x="16" y="26" fill="{INK}">Shorter is faster. Each group has its own scale.</text>'
    ]
    y = 34
    for panel in all_panels:
        y += ROW_HEIGHT + 6
        shapes.append(
            f'<text x="16" y="{y}" font-weight="600" fill="{INK}">{escape(panel.title)}</text>'
        )
        for name, value in panel.bars.items():
            y += ROW_HEIGHT
            width = BARS_WIDTH * value / max(panel.bars.values())
            colour = OURS if name.startswith("nivis") else THEIRS
            shapes += [
                f'<text x="{LABELS_WIDTH - 10}" y="{y}" text-anchor="end" fill="{INK}">{escape(name)}</text>',
                f'<rect x="{LABELS_WIDTH}" y="{y - 13}" width="{width:.1f}" height="16" rx="2" fill="{colour}"/>',
                f'<text x="{LABELS_WIDTH + width + 8:.1f}" y="{y}" fill="{INK}">{value:.3g} {panel.unit}</text>',
            ]
    size = f'width="{LABELS_WIDTH + BARS_WIDTH + 80}" height="{y + 20}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>"])


if __name__ == "__main__":
    print(draw(panels(Path(sys.argv[1]))))
