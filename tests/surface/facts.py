"""A program's surface is a set of facts. A later version may add facts, and must keep them all."""

import json
from collections.abc import Iterable, Iterator

# A subject and what holds for it, such as ("nivis next --count", "has the default 1").
Fact = tuple[str, str]
Facts = Iterator[Fact]

# The JSON fields that programs branch on, so that their values count as well as their types.
WORDS = {"code", "exception", "kind", "ordering", "state", "status", "topic", "verdict"}
# The JSON fields that tell the objects of a list apart.
LABELS = ["name", "generator"]
TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


def losses(released: Iterable[Fact], today: Iterable[Fact]) -> list[str]:
    """A line for each subject that has lost a fact."""
    old, new = set(released), set(today)
    lines = []
    for subject in sorted({subject for subject, _ in old - new}):
        lost, gained = (
            sorted(f for s, f in facts if s == subject) for facts in (old - new, new - old)
        )
        if all(subject != other for other, _ in new):
            lines.append(f"{subject}: is gone")
        else:
            now = f"; now {', '.join(gained)}" if gained else ""
            lines.append(f"{subject}: no longer {', '.join(lost)}{now}")
    return lines


def of_json(subject: str, value: object, exact: bool = False) -> Facts:
    """Each field and its type. With `exact`, also each value that is not a sentence."""
    yield subject, "exists"
    # Whether a field is null can depend on the moment.
    if value is not None:
        yield subject, f"has the type {TYPES.get(type(value), 'object')}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from of_json(f"{subject}.{key}", item, exact or key in WORDS)
    elif isinstance(value, list):
        for item in value:
            labels = [item[key] for key in LABELS if isinstance(item, dict) and key in item]
            # An object that gains a label is still one of the list.
            for label in ["", *labels]:
                yield from of_json(f"{subject}[{label}]", item, exact)
    elif exact and " " not in str(value):
        yield subject, f"is {json.dumps(value)}"
