"""Configuration keys and store URL options, from the lists that the error messages give."""

import re
import socket

from facts import Facts
from program import Program

# So far from every key that the error lists them all, and suggests none.
UNKNOWN = "zzzzqqqqzzzz"
# Every key is tried with each of these, which shows the types that it takes.
SAMPLES = ["true", "1", "[0, 1]", '["snowflake"]', '"sqlite:ids.db"']
# These are tried too, unless the key takes any text: a later version may find a fault sooner.
TEXTS = ["1", "10s", "UTC", "127.0.0.1:0"]

SCHEMES = ["mysql", "mariadb", "postgres", "postgresql", "redis", "rediss", "zookeeper"]
# Other clients' spellings, which no message lists, and the words that options take.
SPELLINGS = [
    "ssl-ca=a",
    "sslrootcert=a",
    "ssl-cert=a&ssl-key=a",
    "sslcert=a&sslkey=a",
    *(f"{name}=disable" for name in ["ssl-mode", "ssl_mode", "sslMode"]),
    *(f"sslmode={mode}" for mode in ["prefer", "require", "verify-ca", "verify-full"]),
    *(f"sslmode={mode}" for mode in ["DISABLED", "PREFERRED", "REQUIRED", "VERIFY_IDENTITY"]),
    "timeout=2s",
    "wait_aof=true",
    "wait_replicas=1",
]


def listed(message: str) -> list[str]:
    """The longest list of words in a message, such as "a, b or c"."""
    separator = r"(?:,? or |,? and |, )"
    lists = re.findall(rf"[\w-]+(?:{separator}[\w-]+)+", re.sub("[`\"']", "", message))
    words: list[list[str]] = [re.split(separator, found) for found in reversed(lists)]
    return max(words, key=len, default=[])


def refusal(program: Program, table: str, given: str, key: str, value: str) -> str:
    """The error for a file with that one key, after the lines `given`. Empty if it is accepted."""
    program.write("tried.toml", f"{given}{table}{key} = {value}\n")
    # `schema` reads the file without opening a store, but leaves [server] unread.
    done = program.run("doctor" if table == "server." else "schema", "--config", "tried.toml")
    # A report shows that the file was read, even if it finds that `serve` would not start.
    return f"{done.returncode}: {done.stderr}" if done.returncode and not done.stdout else ""


def keys(program: Program) -> Facts:
    yield from table_keys(program, "")
    for kind in listed(refusal(program, "generators.g.", "", "kind", f'"{UNKNOWN}"')):
        yield "generators.g.kind", f"takes {kind}"
        facts = table_keys(program, "generators.g.", f'generators.g.kind = "{kind}"\n')
        yield from ((f"{subject} of the kind {kind}", fact) for subject, fact in facts)


def table_keys(program: Program, table: str, given: str = "") -> Facts:
    for key in set(listed(refusal(program, table, given, UNKNOWN, "1"))) - {"kind"}:
        subject = table + key
        yield subject, "exists"
        if table == "server.":
            yield from variable(program, key)
        # The error for a word that is no choice lists those that are.
        error = refusal(program, table, given, key, f'"{UNKNOWN}"')
        values = SAMPLES + [f'"{text}"' for text in (TEXTS + listed(error) if error else [])]
        accepted = [value for value in values if not refusal(program, table, given, key, value)]
        yield from ((subject, f"takes {value}") for value in accepted)
        # A key that takes none of them may be a table.
        if not accepted and subject != "generators":
            if UNKNOWN in refusal(program, f"{subject}.", given, UNKNOWN, "1"):
                yield from table_keys(program, f"{subject}.", given)


def variable(program: Program, key: str) -> Facts:
    """The variable of a [server] key. It is read if a value that is not UTF-8 is refused."""
    name = f"NIVIS_{key.removesuffix('_env').upper()}"
    if program.run("doctor", **{name: "\udcff"}).returncode:
        yield f"server.{key}", f"reads {name}"


def store_urls(program: Program) -> Facts:
    def error(url: str) -> str:
        return program.run("doctor", "--store", f"{url}{UNKNOWN}=1").stderr

    yield from (("sqlite:", f"takes {name}") for name in options(error("sqlite:ids.db?")))
    # The unknown option ends each run before it connects. The port is held all the same, so that
    # it can be nobody else's.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        for scheme in SCHEMES:
            url = f"{scheme}://127.0.0.1:{held.getsockname()[1]}/0?"
            # Only the first fault of a URL is reported.
            spellings = [option for option in SPELLINGS if UNKNOWN in error(f"{url}{option}&")]
            yield from (
                (f"{scheme}://", f"takes {name}") for name in options(error(url)) + spellings
            )


def options(error: str) -> list[str]:
    """The options that an error lists. A list of one has no comma, and is its last word."""
    return listed(error) or re.findall(r"\w+", error)[-1:]
