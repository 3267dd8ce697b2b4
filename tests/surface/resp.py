"""The Redis protocol: the reply to each command. The server cannot list them, so this file does."""

import re
import socket
from typing import BinaryIO

from facts import Facts
from program import PATIENCE_S, TOKEN, Program

# They are sent in order on one connection, once in each version of the protocol.
COMMANDS = f"""
    PING; AUTH wrong; AUTH {TOKEN}; AUTH user {TOKEN}; HELLO 4
    HELLO {{version}} AUTH user {TOKEN} SETNAME a; HELLO
    INCR snowflake; INCR new{{version}}; INCR order; INCR; INCRBY segment 10; INCRBY segment -1
    NEXT snowflake; NEXT gene COUNT 2 KEY 5; NEXT tiny COUNT 10; NEXT nothing
    GET segment; GET nothing; EXISTS segment; SETNX a{{version}} 5; SET b{{version}} 5 NX
    SET b{{version}} 5 NX EX 9; EXPIRE a 9; PEXPIRE a 9; EXPIREAT a 9; PEXPIREAT a 9; TTL a; PTTL a
    PERSIST a; MULTI; INCR segment; EXEC; MULTI; DISCARD; MULTI; NONSENSE; EXEC
    PING; PING a; ECHO a; SELECT 1; UNWATCH; READONLY; READWRITE; INFO; ROLE
    COMMAND; COMMAND DOCS; COMMAND COUNT; COMMAND INFO; COMMAND LIST; CONFIG GET save; CONFIG GET a
    CLIENT SETINFO lib-name a; CLIENT SETNAME a; CLIENT GETNAME; CLIENT ID; CLIENT NO-EVICT on
    CLIENT NO-TOUCH on; SET segment 1; DECR segment; DEL segment; FLUSHALL; RESET; QUIT
"""
TYPES = {":": "an integer", "$": "a string", "_": "null", "*": "an array", "%": "a map"}


def commands(program: Program) -> Facts:
    with program.serve() as node:
        for version in [2, 3]:
            with (
                socket.create_connection(("127.0.0.1", node.resp), PATIENCE_S) as connection,
                connection.makefile("rb") as stream,
            ):
                for command in re.split(r"\s*[;\n]\s*", COMMANDS.format(version=version).strip()):
                    connection.sendall(f"{command}\r\n".encode())
                    yield from of_reply(f"RESP{version} {command}", stream)


def of_reply(subject: str, stream: BinaryIO) -> Facts:
    """Reads one reply. Of a status or an error only the first word counts."""
    line = stream.readline().decode().strip()
    marker, rest = line[0], line[1:]
    if marker in "+-":
        yield subject, f"answers {line.split()[0]}"
    elif line in ("$-1", "*-1"):
        yield subject, "answers null"
    else:
        yield subject, f"answers {TYPES[marker]}"
        if marker == "$":
            text = stream.read(int(rest) + 2).decode()
            # The fields of INFO, and the keys of a map.
            names = re.findall(r"^([a-z_]+)(?::|\r$)", text, re.MULTILINE)
            yield from ((subject, f"holds {name}") for name in names)
        elif marker in "*%":
            for _ in range(int(rest) * (2 if marker == "%" else 1)):
                yield from of_reply(f"{subject} []", stream)
