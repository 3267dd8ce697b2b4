"""Times a Snowflake call of the client and of snowflake-id, in interleaved rounds on one thread.

The peer is called by its own fastest way. It takes no lock, and gives None when a millisecond is
full; those calls count in its favour as if they had made an ID.
"""

import os
import platform
import statistics
import time
from collections.abc import Callable
from itertools import repeat

from snowflake import SnowflakeGenerator

import nivis

# The calls in a round, the number of rounds, and the seconds of rest before each.
LOADS = {
    "bursts of 1,000": (1000, 501, 0.002),
    "bursts of 100": (100, 501, 0.002),
    "one call after a rest": (1, 501, 0.002),
    "sustained": (1_000_000, 11, 0.0),
}


def nanoseconds(call: Callable[[], object], count: int) -> float:
    calls = repeat(None, count)
    began = time.perf_counter_ns()
    for _ in calls:
        call()
    return (time.perf_counter_ns() - began) / count


def main() -> None:
    with nivis.connect(os.environ["NIVIS_SERVERS"]) as client:
        calls = [client.snowflake("snowflake").next_id, SnowflakeGenerator(1).__next__]
        calls[0]()
        print(f"Python {platform.python_version()}, median ns a call")
        print(f"{'load':24}{'nivis':>8}{'snowflake-id':>14}{'ratio':>8}")
        for load, (count, rounds, rest) in LOADS.items():
            times: list[list[float]] = [[], []]
            for turn in range(rounds):
                for side in (turn % 2, 1 - turn % 2):
                    time.sleep(rest)
                    times[side].append(nanoseconds(calls[side], count))
            ours, theirs = map(statistics.median, times)
            print(f"{load:24}{ours:8.0f}{theirs:14.0f}{ours / theirs:8.2f}")


main()
