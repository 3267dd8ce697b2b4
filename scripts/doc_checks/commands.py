"""Runs the command lines of ```sh and ```console blocks, and compares what they print."""

import re
import shlex
import shutil
from collections.abc import Iterator
from itertools import takewhile

from pages import Block, Problem
from sandbox import Sandbox, localise, secret

LANGUAGES = {"sh", "bash", "shell", "console"}
CLIENTS = {"curl", "redis-cli"} | ({"grpcurl"} if shutil.which("grpcurl") else set())
PROGRAMS = CLIENTS | {"nivis", "export", "cat", "cut", "echo", "grep", "jq", "printf", "sort", "wc"}
# Their output does not depend on when they run, so it is compared digit for digit.
TIMELESS = re.compile(r"nivis (decode|bounds|audit|layouts)\b(?!.*nivis next)|curl .*/v1/decode/")
OUTSIDE_PATH = re.compile(r"[\s=>'\"]/(etc|home|opt|run|srv|tmp|usr|var)/")


def commands(block: Block) -> Iterator[tuple[str, str]]:
    """Each command, with the output that is shown for it."""
    text = block.text.replace("\\\n", " ")
    if block.language == "console":
        for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, _, shown = entry.partition("\n")
            yield without_comment(command), shown
    else:
        documents = r"^.*<<'?(\w+)'?.*\n(?:.*\n)*?\1$"
        for found in re.finditer(rf"{documents}|^[^#\s].*", text, re.MULTILINE):
            yield found[0] if found[1] else without_comment(found[0]), ""


def without_comment(command: str) -> str:
    return re.sub(r"\s+# .*", "", command)


def programs(command: str) -> list[str]:
    """The first word of each part of a command line."""
    lexer = shlex.shlex(command.partition("\n")[0], posix=True, punctuation_chars="|&;")
    lexer.whitespace_split = True
    found, is_first = [], True
    for word in lexer:
        if not word.strip("|&;"):
            is_first = True
        elif is_first and not re.match(r"\w+=", word):
            found.append(word)
            is_first = False
    return found


def runnable(command: str) -> str:
    """The start of a pipeline, as far as it needs only nivis, its clients and the scratch folder."""

    def is_local(stage: str) -> bool:
        names = set(programs(stage))
        is_remote = names & CLIENTS and not re.search(r"(127\.0\.0\.1|localhost):|-p 6380", stage)
        return names <= PROGRAMS and not is_remote and not OUTSIDE_PATH.search(stage)

    command = re.sub(r"^cargo run (-[\w-]+ )*-- ", "nivis ", localise(command))
    return " | ".join(takewhile(is_local, command.split(" | ")))


def check_command(sandbox: Sandbox, command: str, shown: str) -> None:
    command = re.sub("(?<==)…", lambda _: secret(), command)
    if re.search(r"\bnivis\b.* serve\b", command):
        sandbox.serve(command.removesuffix("&"))
        return
    if CLIENTS & set(programs(command)) and not sandbox.is_serving:
        sandbox.serve("nivis serve --resp 127.0.0.1:6380")
    # Without -e, redis-cli succeeds whatever the reply.
    command = command.replace("redis-cli ", "redis-cli -e ")
    if not shown.strip():
        sandbox.require(command)
        return
    # An example may fail, if the page shows how.
    status, output = sandbox.run(command)
    if (status != 0 and shown.strip() == "…") or not matches(
        shown, output, exactly=bool(TIMELESS.match(command))
    ):
        raise Problem(f"`{command}` printed\n{output}\nwhere the page shows\n{shown}")


def matches(shown: str, output: str, exactly: bool) -> bool:
    """Spacing is ignored and … stands for anything. Unless `exactly`, so are numbers and IDs."""

    def shape(text: str) -> str:
        return "".join((text if exactly else re.sub(r"\b\w*\d\w*", "0", text)).split())

    pieces = shape(shown if exactly else re.sub(r"\w*…\w*", "…", shown)).split("…")
    pattern = ".*".join(map(re.escape, pieces))
    return re.fullmatch(pattern, shape(output)) is not None
