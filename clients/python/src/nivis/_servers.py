"""Requests to a list of servers, with failover and deadlines."""

from __future__ import annotations

import contextlib
import http.client
import io
import json
import socket
import ssl
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures import TimeoutError as NotDone
from time import monotonic, sleep
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from ._error import Error

T = TypeVar("T")
MAX_REPLY_BYTES = 16 << 20
UNREADABLE = (ValueError, LookupError, TypeError, ArithmeticError, RecursionError)


class Unanswered(Exception):
    """A server gave no reply, an unreadable one, or one that another server may better."""


class Server(NamedTuple):
    url: str
    secure: bool
    host: str
    port: int
    prefix: str

    @classmethod
    def parse(cls, url: str) -> Server:
        if isinstance(url, str) and any(sign in url for sign in "@?#"):
            # The URL is not shown, since that part may be a secret.
            remedy = "write it as http://ids:8080, and pass any token as token="
            raise Error("invalid_input", f"a server's URL cannot hold @, ? or #; {remedy}")
        with contextlib.suppress(ValueError):
            if isinstance(url, str) and all("!" <= c <= "~" and c != "," for c in url):
                parts = urlsplit(url)
                if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                    secure = parts.scheme == "https"
                    port = parts.port or (443 if secure else 80)
                    return cls(url, secure, parts.hostname, port, parts.path.rstrip("/"))
        raise Error("invalid_input", f"{url!r} is not a server's URL, such as http://ids:8080")


class Settings(NamedTuple):
    servers: Sequence[Server]
    headers: dict[str, bytes]
    tls: ssl.SSLContext | None
    timeout: float

    def unavailable(self, cause: object) -> Error:
        return Error("unavailable", f"no ID within {self.timeout:g} s: {cause}")


def pauses() -> Iterator[float]:
    """The seconds to wait between rounds."""
    pause = 0.02
    while True:
        yield pause
        pause = min(pause * 2, 1.0)


class Servers:
    """The connections of one process. Any thread may use them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._first = 0
        self._idle: list[deque[http.client.HTTPConnection]] = [deque() for _ in settings.servers]
        self._closed = False

    def ask(self, path: str, read: Callable[[Any], T], deadline: float) -> T:
        """Tries round after round until the deadline."""
        waits = pauses()
        while True:
            try:
                return self.round(path, dict, read, deadline)
            except Unanswered as cause:
                sleep(max(0, min(next(waits), deadline - monotonic())))
                if monotonic() >= deadline:
                    raise self.settings.unavailable(cause) from None

    def round(
        self,
        path: str,
        body: Callable[[], dict[str, Any]],
        read: Callable[[Any], T],
        deadline: float = float("inf"),
        failed: Callable[[str], None] = lambda cause: None,
    ) -> T:
        """Tries each server once, with a new `body()`. A final refusal is raised as an Error."""
        servers, first = self.settings.servers, self._first
        for turn in range(len(servers)):
            index = (first + turn) % len(servers)
            limit = min(deadline, monotonic() + self.settings.timeout / len(servers))
            try:
                status, text = self._post(index, path, body(), limit)
                with contextlib.suppress(*UNREADABLE):
                    reply = json.loads(text or b"null")
                    if status in (200, 204):
                        result = read(reply)
                        self._first = index
                        return result
                    refusal = Error(str(reply["code"]), str(reply["detail"]))
                    # A rate is counted on each server, and fills again.
                    if status >= 500 or status == 429:
                        raise Unanswered(f"{refusal.code}: {refusal}")
                    self._first = index
                    raise refusal
                raise Unanswered(f"the reply, with status {status}, is not one of nivis's")
            except (Unanswered, OSError, http.client.HTTPException, UnicodeError) as error:
                # Of a broken reply only the kind is told, since it may echo the request.
                told = (
                    type(error).__name__ if isinstance(error, http.client.HTTPException) else error
                )
                cause = f"{servers[index].url}: {told}"
            failed(cause)
            if monotonic() >= deadline:
                break
        raise Unanswered(cause)

    def close(self) -> None:
        self._closed = True
        for idle in self._idle:
            with contextlib.suppress(IndexError):
                while True:
                    idle.pop().close()

    def _post(self, index: int, path: str, body: object, deadline: float) -> tuple[int, bytes]:
        server = self.settings.servers[index]
        connection = self._reuse(index) or self._connect(server, deadline)
        try:
            connection.sock.settimeout(_left(deadline))
            connection.response_class = lambda sock, **options: http.client.HTTPResponse(  # type: ignore[assignment]
                _TimedReader(sock, deadline),  # type: ignore[arg-type]
                **options,
            )
            data = json.dumps(body).encode() if body else None
            connection.request("POST", server.prefix + path, data, self.settings.headers)
            with connection.getresponse() as reply:
                text = reply.read(min(reply.length or MAX_REPLY_BYTES, MAX_REPLY_BYTES))
                reusable = reply.isclosed() and not reply.will_close
        except BaseException:
            connection.close()
            raise
        if reusable and not self._closed:
            self._idle[index].append(connection)
        else:
            connection.close()
        return reply.status, text

    def _reuse(self, index: int) -> http.client.HTTPConnection | None:
        """An idle connection that the server has not closed."""
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle[index].pop()
                try:
                    connection.sock.setblocking(False)
                    connection.sock.recv(1)
                except (BlockingIOError, ssl.SSLWantReadError):
                    return connection
                except OSError:
                    pass
                connection.close()
        return None

    def _connect(self, server: Server, deadline: float) -> http.client.HTTPConnection:
        """Connects on another thread, because looking up a name obeys no timeout."""
        if server.secure:
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                server.host, server.port, timeout=_left(deadline), context=self.settings.tls
            )
        else:
            connection = http.client.HTTPConnection(server.host, server.port, _left(deadline))
        done: Future[None] = Future()

        def connect() -> None:
            try:
                connection.connect()
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        try:
            threading.Thread(target=connect, name="nivis connect", daemon=True).start()
        except RuntimeError:  # Python 3.12 starts no thread during exit.
            connect()
        try:
            done.result(_left(deadline))
        except BaseException as error:
            done.add_done_callback(lambda _: connection.close())
            if isinstance(error, NotDone):
                raise socket.timeout("timed out") from None
            raise
        return connection


class _TimedReader(io.RawIOBase):
    """Reads a socket under one deadline. A timeout for each read would let a reply trickle."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock = sock
        self._stream = sock.makefile("rb", buffering=0)
        self._deadline = deadline

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_left(self._deadline))
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


def _left(deadline: float) -> float:
    left = deadline - monotonic()
    if left <= 0:
        raise socket.timeout("timed out")
    return left
