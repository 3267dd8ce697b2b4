"""Commands and flags, as the help lists them; exit statuses and JSON, from real runs."""

import json
import re
from collections.abc import Iterator

from facts import Facts, of_json
from program import Program

ID = "1785223470585921538"
# Their output depends on nothing but their arguments, so its values are compared too.
TIMELESS = [
    "layouts --json",
    "layouts twitter --json",
    "layouts time:41,worker:10,sequence:12 --epoch 1288834974657 --tick 10ms --json",
    "bounds --from 2024-01-01 --to 2024-01-02 --tz +08:00 --json",
    f"decode {ID} --json",
    f"decode {ID} --layout discord --tz Asia/Shanghai --json",
    f"decode {ID} --generator gene --json",
    "decode 2612250630151230000427311 --generator order --json",
    "decode INV-SH-000001 --generator invoices --json",
    "decode 65a1b2c3d4e5f60718293a4b 01ARZ3NDEKTSV4RRFFQ69G5FAV --json",
    "decode 017f22e2-79b0-7cc3-98c4-dc0c0c07398f --json",
    "decode --file once.csv --column id --json",
    "decode nonsense! --json",
    "audit once.csv --json",
    "audit once.csv twice.txt --layout twitter --json",
]
# These run in order on one store. Each status of the three has several.
STATEFUL = [
    "next",
    "next gene --key 5 -n 2",
    "next invoices --key SH",
    "next gene",
    "next nothing",
    "next tiny -n 10",
    "next tiny",
    "next --no-such-flag",
    "next --config missing.toml",
    *(f"next --log-level {level}" for level in ["off", "error", "warn", "info", "debug"]),
    "counter add users --start 5000 --step 10 --ordering strict",
    "counter add users",
    "counter add zero --step 0",
    "counter raise users --to 9000",
    "counter raise users --to 1",
    "counter set-ordering users trend",
    "counter list --json",
    "workers --json",
    "doctor --json",
    "doctor --store nowhere:",
    "serve --http nonsense",
    "schema sqlite",
    "completions bash",
    "man pages",
    "--version",
    "no-such-command",
]


def flags(program: Program, command: str = "") -> Facts:
    """What the help says of a command and of those below it, apart from the descriptions."""
    page = program.run(*command.split(), "-h").stdout
    subject = f"nivis {command}".strip()
    yield subject, "exists"
    for name in set(entries(page, "Commands", r"[a-z][\w-]*").keys()) - {"help"}:
        yield from flags(program, f"{command} {name}".strip())
    for place, (form, text) in enumerate(entries(page, "Arguments", r"[<\[]\S+").items(), 1):
        argument = f"{subject} argument {place}"
        yield from details(argument, text)
        if form.startswith("["):
            yield argument, "is optional"
        if form.endswith("..."):
            yield argument, "may repeat"
    usage = "".join(re.findall(r"Usage:.*", page))
    for form, text in entries(page, ".*", r"(?:-\w, )?--[\w-]+(?: <\S+>)?").items():
        long = re.findall(r"--[\w-]+", form)[0]
        flag = f"{subject} {long}"
        yield from details(flag, text)
        yield flag, "takes a value" if "<" in form else "takes no value"
        if not form.startswith("--"):
            yield flag, f"has the short form {form[:2]}"
        if f" {long} " not in f"{usage} ":
            yield flag, "is optional"


def entries(page: str, heading: str, form: str) -> dict[str, str]:
    """The entries of that form under the matching headings, each with its description."""
    sections = "".join(re.findall(rf"^{heading}:\n((?: .*\n|\n)*)", page, re.MULTILINE))
    parts = re.split(rf"^ {{2,6}}({form})", sections, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def details(subject: str, description: str) -> Facts:
    yield subject, "exists"
    description = " ".join(description.split())
    for variable in re.findall(r"\[env: (\w+)", description):
        yield subject, f"reads {variable}"
    # A default that is told in words is wording.
    for default in set(re.findall(r"\[default: ([^\s\]]+)\]", description)) - {"nowhere"}:
        yield subject, f"has the default {default}"
    for values in re.findall(r"\[possible values: (.*?)\]", description):
        yield from ((subject, f"takes {value}") for value in values.split(", "))


def runs(program: Program) -> Facts:
    program.write("once.csv", f"note,id\na,{ID}\n")
    program.write("twice.txt", f"{ID}\n{ID}\n")
    for line in TIMELESS + STATEFUL:
        done = program.run(*line.split())
        yield f"nivis {line}", f"exits with {done.returncode}"
        if "--json" in line:
            yield from of_json(f"nivis {line} ", list(objects(done.stdout)), line in TIMELESS)


def objects(output: str) -> Iterator[object]:
    return map(json.loads, output.splitlines())
