"""One generator in one process: callers draw from its supply, and a thread keeps that filled."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import socket
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from ._error import Error, closed
from ._fork import Mark
from ._servers import Servers, Unanswered, pauses
from ._supply import NO_RUN, Run, Span, Terms, Values, Window, at_least, read_spans

log = logging.getLogger("nivis")
# Seconds for which callers wait for an overdue renewal before they coast.
GRACE = 0.25
# Seconds between renewals at the least, however fast a burst uses the window up.
RENEWAL_GAP = 0.01


class Loan(NamedTuple):
    """A reply. `lent` is None for a generator that must be fetched."""

    lent: Terms | list[Span] | None
    shards: int


class Grant:
    """Every field is guarded by `_lock`, which is never held during I/O.

    At most one run is open, and it is sealed before the supply is read or changed.
    """

    def __init__(self, servers: Servers, here: Mark, kind: str, name: str) -> None:
        """`name` is percent-encoded."""
        self._servers, self._here, self._kind, self._name = servers, here, kind, name
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._keeper: threading.Thread | None = None
        self._supply: Window | Values = Values()
        self._run = NO_RUN
        self._shards = 1
        self._fetched = self._closed = False
        # When the next request is due, and the time before which none is sent.
        self._due = math.inf
        self._pause_until = 0.0
        self._pauses = pauses()
        # What has gone wrong since the last good reply.
        self._trouble: str | None = None
        self._refusal: Error | None = None
        self._grace_until: float | None = None
        self._last_id: int | None = None
        self._drawn = 0
        self._drawn_since: float | None = None

    def take(self, deadline: float) -> tuple[int, Run] | None:
        """An ID and the run that has the next ones, or None if IDs must be fetched."""
        if self.is_interrupted():
            raise Error("unavailable", "a signal handler or finalizer interrupted this generator")
        with self._lock:
            earlier_refusal = self._refusal
            while not self._closed:
                if self._fetched:
                    return None
                now, run = monotonic(), self._run
                if now < run.until and (value := next(run.values)) < run.end:
                    return value, run
                offer = self._offer(now, deadline)
                if isinstance(offer, tuple):
                    run = Run(offer, self._here, self._shards)
                    value = next(run.values)
                    self._run = run
                    return value, run
                if self._refusal and self._refusal is not earlier_refusal and offer == math.inf:
                    raise Error(self._refusal.code, self._refusal.detail)
                if now >= deadline:
                    cause = (
                        "no server has answered" if offer == math.inf else "IDs are too far ahead"
                    )
                    raise self._servers.settings.unavailable(self._trouble or cause)
                if offer == math.inf:
                    self._want(now)
                    if self._keeper is None:
                        raise Error("unavailable", "no thread could be started to borrow IDs")
                self._changed.wait(min(offer, deadline) - now)
        raise closed()

    def is_interrupted(self) -> bool:
        """Whether this thread is already inside a call, as a signal handler's may be."""
        return bool(self._lock._is_owned())  # type: ignore[attr-defined]

    def stop(self) -> threading.Thread | None:
        """Stops issuing for good. Gives the thread that is releasing the window."""
        with self._lock:
            self._closed = True
            self._seal()
            self._changed.notify_all()
            return self._keeper

    def _offer(self, now: float, deadline: float) -> Span | float:
        self._seal()
        supply = self._supply
        if isinstance(supply, Values):
            offer = supply.offer(now)
            if isinstance(offer, tuple) and supply.is_low():
                self._want(now)
            return offer
        if now >= supply.terms.coast_at and self._trouble is None:
            self._want(now)
            self._grace_until = self._grace_until or now + GRACE
            if now < min(self._grace_until, deadline):
                return self._grace_until
        offer = supply.offer(now)
        if supply.tick >= supply.terms.coast_from:
            self._want(now)
        return offer

    def _seal(self) -> None:
        if (run := self._run) is not NO_RUN:
            count = run.seal()
            self._supply.spend(count)
            self._drawn += count
            self._last_id = run.ids[count - 1]
            self._run = NO_RUN

    def _want(self, now: float) -> None:
        """Has a request sent as soon as any pause is over."""
        if self._keeper is None:
            keeper = threading.Thread(target=self._keep, name=f"nivis {self._name}", daemon=True)
            try:
                keeper.start()
            except RuntimeError:  # The process is at its limit of threads, or is exiting.
                return
            self._keeper = keeper
        if self._due > now:
            self._due = now
            self._changed.notify_all()

    def _keep(self) -> None:
        """The keeper. It lives while there is a window to renew or something to borrow."""
        while self._await_turn():
            try:
                if isinstance(self._supply, Window):
                    loan = self._send("/renew", self._renewal, self._read_renewal)
                else:
                    loan = self._send("", self._claim, self._read)
            except Error as refusal:
                self._refused(refusal)
            except Unanswered:
                with self._lock:
                    self._pause_until = monotonic() + next(self._pauses)
            else:
                self._accept(loan)
        if self._closed and isinstance(self._supply, Window):
            with contextlib.suppress(Error, Unanswered):
                self._send("/release", self._renewal, lambda reply: Loan(None, 1))

    def _await_turn(self) -> bool:
        with self._lock:
            while not self._closed and self._due < math.inf:
                wait = max(self._due, self._pause_until) - monotonic()
                if wait <= 0:
                    return True
                self._changed.wait(wait)
            if not self._closed:
                self._keeper = None
            return False

    def _send(self, route: str, body: Callable[[], Any], read: Callable[[Any], Loan]) -> Loan:
        path = f"/v1/grants/{self._name}{route}"
        return self._servers.round(path, body, read, failed=self._failed)

    def _progress(self) -> dict[str, Any]:
        self._seal()
        # Values that are still held may be issued before the reply comes.
        held = self._supply.last() if isinstance(self._supply, Values) else None
        last_id = self._last_id if held is None else held
        # The gene that callers added is not known here, so the highest one stands for it.
        return {} if last_id is None else {"last_id": str(last_id + self._shards - 1)}

    def _claim(self) -> dict[str, Any]:
        host = socket.gethostname().encode(errors="replace")[:255].decode(errors="ignore")
        claim = {"kind": self._kind, "host": host or "unknown", "pid": os.getpid()}
        claim["nonce"] = os.urandom(16).hex()
        with self._lock:
            claim.update(self._progress())
            if self._drawn_since is not None:
                elapsed_ms = math.ceil((monotonic() - self._drawn_since) * 1000)
                claim.update(drawn=self._drawn, elapsed_ms=elapsed_ms)
        return claim

    def _renewal(self) -> dict[str, Any]:
        with self._lock:
            window = self._supply
            assert isinstance(window, Window)
            return {"handle": window.terms.handle, "turn": next(window.turns), **self._progress()}

    def _read(self, reply: Any) -> Loan:
        if reply["type"] == "fetch" and self._kind == "segment":
            return Loan(None, 1)
        shards = at_least(1, reply["shards"]) if self._kind == "gene" else 1
        if reply["type"] == "window":
            return Loan(Terms(reply), shards)
        if reply["type"] == "values":
            return Loan(read_spans(reply), shards)
        raise ValueError("the reply is of an unknown type")

    def _read_renewal(self, reply: Any) -> Loan:
        return Loan(Terms(reply), self._shards)

    def _accept(self, loan: Loan) -> None:
        with self._lock:
            self._seal()
            now, (lent, self._shards) = monotonic(), loan
            self._trouble = self._refusal = self._grace_until = None
            self._pauses, self._pause_until, self._due = pauses(), 0, math.inf
            self._drawn, self._drawn_since = 0, now
            if lent is None:
                self._fetched = True
            elif isinstance(lent, Terms):
                if isinstance(self._supply, Window):
                    self._supply.terms = lent
                else:
                    self._supply = Window(lent)
                self._pause_until, self._due = now + RENEWAL_GAP, lent.renew_at
            elif isinstance(self._supply, Values):
                self._supply.add(lent)
            self._changed.notify_all()

    def _refused(self, refusal: Error) -> None:
        renewing = isinstance(self._supply, Window)
        if renewing and refusal.code == "stale_grant":
            with self._lock:
                self._seal()
                self._supply = Values()
                self._changed.notify_all()
            return
        if renewing:
            self._failed(str(refusal))
        with self._lock:
            self._refusal = refusal
            # Calls that are served from what is held would otherwise ask again at once.
            if isinstance(self._supply, Window) or self._supply.last() is not None:
                self._pause_until = monotonic() + next(self._pauses)
            if not renewing:
                self._due = math.inf
            self._changed.notify_all()

    def _failed(self, cause: str) -> None:
        with self._lock:
            first, self._trouble = self._trouble is None, cause
            self._changed.notify_all()
        if first:
            log.warning("a request for the grant of %s failed: %s", self._name, cause)
