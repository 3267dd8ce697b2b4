"""What a server lends, and which IDs of it may be issued next. Nothing here waits or locks."""

from __future__ import annotations

import itertools
import math
import random
from collections import deque
from time import monotonic
from typing import Any

from ._fork import Mark


# IDs that may be issued until a monotonic time.
Span = tuple[range, float]


class Run:
    """A span that threads draw from without a lock.

    A caller takes `next(values)`, which is atomic, and only then compares it with `end`. `seal`
    lowers `end` first and reads `values` after, so it counts every ID that a caller kept.
    """

    __slots__ = ("end", "here", "ids", "shards", "until", "values")

    def __init__(self, span: Span, here: Mark, shards: int) -> None:
        self.ids, self.until = span
        self.values = itertools.count(self.ids.start, self.ids.step)
        self.end = self.ids.stop
        self.here = here
        self.shards = shards

    def seal(self) -> int:
        """Ends the run, and counts the IDs that it may have issued."""
        self.end = 0
        unused = next(self.values)
        return self.ids.index(unused) if unused < self.ids.stop else len(self.ids)


NO_RUN = Run((range(0), -math.inf), b"\0", 1)


def at_least(least: int, value: Any) -> int:
    if isinstance(value, float) or int(value) < least:
        raise ValueError("a number in the reply is out of range")
    return int(value)


class Terms:
    """The reply that lends a window or renews it. Its bounds are ticks."""

    def __init__(self, reply: Any) -> None:
        self.arrived = monotonic()
        self.handle = str(reply["handle"])
        epoch = int(reply["epoch"])
        self.tick_ms = at_least(1, reply["tick_ms"])
        self.now_ms = int(reply["now"]) - epoch
        self.start, self.coast_from, self.horizon = (
            at_least(0, int(reply[bound]) - epoch) // self.tick_ms
            for bound in ("start", "coast_from", "horizon")
        )
        self.renew_at = self.arrived + at_least(1, reply["renew_ms"]) / 1000
        self.max_lead_ms = at_least(0, reply["max_lead_ms"])
        self.max_lag_ms = at_least(0, reply["max_lag_ms"])
        self.random_start = bool(reply["random_start"])
        self.base = at_least(0, reply["base"])
        self.time_shift = at_least(0, reply["time_shift"])
        self.step = 1 << at_least(0, reply["sequence_shift"])
        self.sequences = at_least(1, reply["sequences"])
        self.coast_at = self.moment((self.coast_from + 1) * self.tick_ms)

    def moment(self, clock_ms: float) -> float:
        """The monotonic time at which the clock shows this."""
        return self.arrived + (clock_ms - self.now_ms) / 1000


class Window:
    """A worker id up to a horizon. `tick` and `sequence` are the first unused pair, and only rise."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.turns = itertools.count(1)
        self.tick = terms.start - 1
        self.sequence = terms.sequences
        self._used = False
        self._random = random.Random()

    def offer(self, now: float) -> Span | float:
        """The rest of a tick, or else the time to ask again, which is infinite without a renewal."""
        terms = self.terms
        clock_ms = terms.now_ms + (now - terms.arrived) * 1000
        clock = int(clock_ms // terms.tick_ms)
        tick, sequence = self.tick, self.sequence
        filled = sequence >= terms.sequences
        target = clock
        if not terms.start <= clock <= terms.coast_from:
            target = max(min(clock, terms.coast_from), terms.start)
        if target > tick:
            follows = self._used and filled and target == tick + 1
            spread = terms.random_start and not follows
            tick, sequence = target, int(self._random.random() * terms.sequences) if spread else 0
        elif filled:
            tick, sequence = tick + 1, 0
            if tick * terms.tick_ms - clock_ms > terms.max_lead_ms and tick < terms.horizon:
                return terms.moment(tick * terms.tick_ms - terms.max_lead_ms)
        if tick >= terms.horizon or (clock - tick) * terms.tick_ms > terms.max_lag_ms:
            return math.inf
        self.tick, self.sequence, self._used = tick, sequence, True
        zero = terms.base | tick << terms.time_shift
        ids = range(zero + sequence * terms.step, zero + terms.sequences * terms.step, terms.step)
        return ids, terms.moment((clock + 1) * terms.tick_ms)

    def spend(self, count: int) -> None:
        self.sequence += count


def read_spans(reply: Any) -> list[Span]:
    age = reply["max_age_ms"]
    until = math.inf if age is None else monotonic() + at_least(1, age) / 1000
    spans = []
    for run in reply["runs"]:
        first, step = at_least(0, run["first"]), at_least(1, run["increment"])
        spans.append((range(first, first + at_least(1, run["count"]) * step, step), until))
    if not spans:
        raise ValueError("the reply has no values")
    return spans


class Values:
    """Lent IDs, in the order of their arrival."""

    def __init__(self) -> None:
        self._spans: deque[Span] = deque()
        self._left = 0
        self._low = 0

    def add(self, spans: list[Span]) -> None:
        count = sum(len(ids) for ids, _ in spans)
        self._spans.extend(spans)
        self._left += count
        self._low = count // 2

    def last(self) -> int | None:
        """The last value that is held, if any is."""
        return self._spans[-1][0][-1] if self._spans and self._spans[-1][0] else None

    def is_low(self) -> bool:
        return self._left <= self._low

    def offer(self, now: float) -> Span | float:
        """The next IDs. They stop where it is time to borrow, so that a caller comes to say so."""
        while self._spans:
            ids, until = self._spans[0]
            if ids and now < until:
                return ids if self.is_low() else ids[: self._left - self._low], until
            self._spans.popleft()
            self._left -= len(ids)
        return math.inf

    def spend(self, count: int) -> None:
        ids, until = self._spans[0]
        self._spans[0] = ids[count:], until
        self._left -= count
