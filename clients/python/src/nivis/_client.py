"""The client and its handles."""

from __future__ import annotations

import atexit
import contextlib
import operator
import os
import ssl
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any, TypeVar, cast
from urllib.parse import quote

from ._error import Error, closed
from ._fork import new_mark
from ._grant import Grant
from ._servers import Server, Servers, Settings
from ._supply import NO_RUN, Run, at_least

T = TypeVar("T")
H = TypeVar("H", bound="_Handle")
MAX_TIMEOUT = 86_400


def connect(
    servers: str | Iterable[str],
    token: str | None = None,
    *,
    ca: str | os.PathLike[str] | ssl.SSLContext | None = None,
    timeout: float = 5.0,
) -> Client:
    """Makes a client, without asking any server yet.

    `servers` are the base URLs of servers on one store, as a list or between commas. `ca` is a
    private authority's PEM file, or a whole TLS context. `timeout` bounds each call, in seconds.
    """
    if isinstance(servers, str):
        servers = [url.strip() for url in servers.split(",")]
    parsed = [Server.parse(url) for url in servers] if isinstance(servers, Iterable) else []
    if not parsed:
        raise Error("invalid_input", "give at least one server's URL, such as http://ids:8080")
    if not (isinstance(timeout, (int, float)) and 0 < timeout <= MAX_TIMEOUT):
        raise Error(
            "invalid_input", f"timeout {timeout!r} must be above 0 and up to {MAX_TIMEOUT} s"
        )
    headers = {"Accept": b"application/json", "Content-Type": b"application/json"}
    if token is not None:
        if not (isinstance(token, str) and token.strip() and token.strip().isprintable()):
            raise Error("invalid_input", "the token must be one line of text; pass None for none")
        headers["Authorization"] = f"Bearer {token.strip()}".encode()
    tls = ca if isinstance(ca, ssl.SSLContext) else None
    if tls is None and (ca is not None or any(server.secure for server in parsed)):
        try:
            tls = ssl.create_default_context() if ca is None else _trusting(ca)
        except (OSError, TypeError, ValueError) as error:
            raise Error("invalid_input", f"ca {ca!r} must name a PEM file: {error}") from None
    return Client(Settings(parsed, headers, tls, timeout))


def _trusting(file: Any) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(file)
    return context


class _Process:
    """All that a forked child must not touch: grants, their locks, and connections."""

    def __init__(self, settings: Settings) -> None:
        self.here = new_mark()
        self.servers = Servers(settings)
        self.grants: dict[tuple[str, str], Grant] = {}
        self._child: dict[None, _Process] = {}

    def current(self) -> _Process:
        """That of the calling process. `setdefault` settles a race, as a lock may be left held."""
        if self.here[0]:
            return self
        if not self._child:
            self._child.setdefault(None, _Process(self.servers.settings))
        return self._child[None].current()


class Client:
    """Made by `connect`. It and its handles may be used from any thread, and after a fork."""

    def __init__(self, settings: Settings) -> None:
        self._timeout = settings.timeout
        self._origin = _Process(settings)
        self._handles: dict[tuple[str, str], _Handle] = {}
        self._closed = False
        atexit.register(self.close)

    def snowflake(self, name: str) -> Integers:
        """Snowflake IDs, made in this process."""
        return self._handle(Integers, "snowflake", name)

    def gene(self, name: str) -> Gene:
        """IDs that route to the same shard as a key, made in this process."""
        return self._handle(Gene, "gene", name)

    def segment(self, name: str) -> Integers:
        """A counter's values. Those of a strict counter cost a request each."""
        return self._handle(Integers, "segment", name)

    def order(self, name: str) -> Fetched:
        """Order numbers, at a request each."""
        return self.generator(name)

    def serial(self, name: str) -> Fetched:
        """Serial numbers, at a request each."""
        return self.generator(name)

    def generator(self, name: str) -> Fetched:
        """IDs of any kind as text, at a request each."""
        return self._handle(Fetched, "", name)

    def close(self) -> None:
        """Gives this process's worker ids back, within the timeout. A normal exit does so too."""
        self._closed = True
        deadline = monotonic() + self._timeout
        process = self._origin.current()
        grants = process.grants.copy().values()
        keepers = [grant.stop() for grant in grants]
        if any(grant.is_interrupted() for grant in grants):
            # The release must wait for the interrupted call. The exit hook will wait for both.
            return
        for keeper in keepers:
            if keeper:
                keeper.join(max(0, deadline - monotonic()))
        process.servers.close()
        atexit.unregister(self.close)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _handle(self, handle: type[H], kind: str, name: str) -> H:
        if not (isinstance(name, str) and name):
            raise Error("invalid_input", f"{name!r} is not a generator's name, which is some text")
        if (kind, name) not in self._handles:
            self._handles.setdefault((kind, name), handle(self, kind, _quoted(name)))
        return cast(H, self._handles[kind, name])

    def _take(self, kind: str, name: str) -> tuple[int, Run]:
        deadline = monotonic() + self._timeout
        process = self._origin.current()
        grant = process.grants.get((kind, name)) or process.grants.setdefault(
            (kind, name), Grant(process.servers, process.here, kind, name)
        )
        # Checked once the grant is listed, so that `close` cannot miss it.
        if self._closed:
            raise closed()
        return grant.take(deadline) or (self._fetch(name, _integer, deadline), NO_RUN)

    def _fetch(self, target: str, read: Callable[[Any], T], deadline: float) -> T:
        if self._closed:
            raise closed()
        return self._origin.current().servers.ask(f"/v1/ids/{target}", read, deadline)


def _quoted(text: str) -> str:
    with contextlib.suppress(UnicodeError):
        return quote(text, safe="")
    raise Error("invalid_input", f"{text!r} cannot be written as UTF-8")


def _text(reply: Any) -> str:
    [text] = reply["ids"]
    if not isinstance(text, str):
        raise TypeError("an ID in a reply is a string")
    return text


def _integer(reply: Any) -> int:
    return at_least(0, _text(reply))


class _Handle:
    __slots__ = ("_client", "_kind", "_name", "_run")

    def __init__(self, client: Client, kind: str, name: str) -> None:
        self._client, self._kind, self._name = client, kind, name
        self._run = NO_RUN


class Integers(_Handle):
    """A Snowflake or segment generator."""

    __slots__ = ()

    def next_id(self) -> int:
        run = self._run
        if monotonic() < run.until and run.here[0] and (value := next(run.values)) < run.end:
            return value
        value, self._run = self._client._take(self._kind, self._name)
        return value


class Gene(_Handle):
    """A gene generator."""

    __slots__ = ()

    def next_id(self, key: int) -> int:
        """An ID with the same remainder as `key`, when divided by the number of shards."""
        try:
            number = operator.index(key)
        except TypeError:
            number = -1
        if not 0 <= number < 1 << 64:
            raise Error("invalid_input", f"key {key!r} must be an integer from 0 to 2**64 - 1")
        run = self._run
        if not (monotonic() < run.until and run.here[0] and (value := next(run.values)) < run.end):
            value, run = self._client._take(self._kind, self._name)
            self._run = run
        return value + (number - value) % run.shards


class Fetched(_Handle):
    """A generator whose IDs the server makes."""

    __slots__ = ()

    def next_id(self, key: int | str | None = None) -> str:
        if not (key is None or type(key) is int or isinstance(key, str)):
            raise Error("invalid_input", f"key {key!r} must be an integer or text")
        query = "" if key is None else f"?key={_quoted(key if isinstance(key, str) else str(key))}"
        return self._client._fetch(self._name + query, _text, monotonic() + self._client._timeout)
