"""HTTP: the OpenAPI document, real replies from the API and from Leaf's routes, and the metrics."""

import json
import re
from functools import reduce
from http.client import HTTPConnection, HTTPMessage
from itertools import product
from typing import Any

from facts import Facts, of_json
from program import ADMIN_TOKEN, PATIENCE_S, TOKEN, Node, Program

Json = dict[str, Any]

ID = "1785223470585921538"
STORELESS = ["objectid", "uuid4", "uuid7", "ulid"]
# Each is a method, a path and perhaps a body. They are sent in order, with the admin token.
API = [
    *(f"GET /v1/ids/{name}" for name in ["snowflake", "order", "segment", "serial", *STORELESS]),
    "GET /v1/ids/gene?key=5&count=2",
    "POST /v1/ids/tickets?count=2",
    "POST /v1/ids/invoices?key=SH {}",
    "GET /v1/ids/snowflake?count=0",
    "GET /v1/ids/tiny?count=10",
    "GET /v1/ids/tiny",
    "GET /v1/ids/nothing",
    'POST /v1/counters {"name":"users"}',
    'POST /v1/counters {"name":"users"}',
    'POST /v1/counters {"name":"orders","start":"5000","step":10,"ordering":"strict"}',
    'POST /v1/counters/users/raise {"to":9000}',
    'POST /v1/counters/invoices/raise {"to":"9000","key":"SH"}',
    "GET /v1/ids/segment:users",
    f"GET /v1/decode/{ID}",
    f"GET /v1/decode/{ID}?layout=discord",
    f"GET /v1/decode/{ID}?generator=gene",
    *(f"GET /v1/{name}" for name in ["generators", "layouts", "workers", "counters"]),
    *(f"GET /{name}" for name in ["", "healthz", "readyz", "metrics", "nothing"]),
    "DELETE /v1/counters",
]
LEAF = [
    'POST /v1/counters {"name":"leaf"}',
    *(f"{method} /api/segment/get/leaf" for method in ["GET", "HEAD", "POST", "PUT", "OPTIONS"]),
    *(f"GET /api/segment/get/{tag}" for tag in ["leaf.json", "leaf/", "nothing"]),
    "GET /api/snowflake/get/any",
    "GET /cache",
    "GET /db",
    *(f"GET /decodeSnowflakeId{query}" for query in ["", f"?snowflakeId={ID}", "?snowflakeId=x"]),
]
# The headers that clients read. The values of the first three count too.
HEADERS = [
    "content-type",
    "cache-control",
    "retry-after",
    "allow",
    "www-authenticate",
    "nivis-error",
]


def ask(node: Node, request: str, token: str, accept: str = "*/*") -> tuple[int, HTTPMessage, str]:
    method, path, *body = request.split(" ", 2)
    connection = HTTPConnection("127.0.0.1", node.http, timeout=PATIENCE_S)
    headers = {"Authorization": f"Bearer {token}", "Accept": accept}
    connection.request(method, path, body[0] if body else None, headers)
    reply = connection.getresponse()
    text = reply.read().decode()
    connection.close()
    return reply.status, reply.headers, text


def of_reply(subject: str, status: int, headers: HTTPMessage, body: str) -> Facts:
    yield subject, f"answers {status}"
    for name in filter(headers.get, HEADERS):
        value = headers[name].partition(";")[0] if name in HEADERS[:3] else ""
        yield subject, f"sends {name} {value}".strip()
    if "json" in headers.get("content-type", "") and body:
        yield from of_json(f"{subject} {status} ", json.loads(body))
    for place, column in enumerate(re.findall(r"<th>(\w+)</th>", body), 1):
        if "<title>Leaf</title>" in body:
            yield subject, f"has {column} as column {place}"


def replies(program: Program) -> Facts:
    with program.serve() as node:
        for request in API:
            yield from of_reply(request, *ask(node, request, ADMIN_TOKEN))
        for request in dict.fromkeys(API):
            for token in [TOKEN, "wrong"]:
                yield f"{request} with {token}", f"answers {ask(node, request, token)[0]}"
        yield from of_reply(f"{API[0]} with wrong", *ask(node, API[0], "wrong"))
        yield from of_reply(f"{API[0]} as text", *ask(node, API[0], TOKEN, "text/plain"))


def leaf(program: Program) -> Facts:
    with program.serve() as node:
        for request in LEAF:
            yield from of_reply(request, *ask(node, request, ADMIN_TOKEN))


def document(program: Program) -> Json:
    with program.serve() as node:
        return dict(json.loads(ask(node, "GET /openapi.json", TOKEN)[2]))


def openapi(program: Program) -> Facts:
    return of_document(document(program))


def of_document(api: Json) -> Facts:
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield route, "exists"
            for parameter in operation.get("parameters", []):
                subject = f"{route} {parameter['in']} parameter {parameter['name']}"
                yield from of_schema(api, subject, parameter["schema"], is_input=True)
                if not parameter.get("required"):
                    yield subject, "is optional"
            for part, message in [
                ("body", operation.get("requestBody", {})),
                *operation["responses"].items(),
            ]:
                yield f"{route} {part}", "exists"
                for media, content in message.get("content", {}).items():
                    subject = f"{route} {part} {media} "
                    yield from of_schema(api, subject, content.get("schema", {}), part == "body")


def joined(one: Json, other: Json) -> Json:
    """The schema of an object that has the fields of both."""
    properties = one.get("properties", {}) | other.get("properties", {})
    required = one.get("required", []) + other.get("required", [])
    return one | other | {"properties": properties, "required": required}


def forms(api: Json, schema: Json) -> list[Json]:
    """The plain schemas that a schema allows. References are followed, so names do not count."""
    if "$ref" in schema:
        return forms(api, api["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return [form for choice in choices for form in forms(api, choice)]
    if "allOf" in schema:
        parts = [forms(api, part) for part in schema["allOf"]]
        return [reduce(joined, choice) for choice in product(*parts)]
    types = schema.get("type", "any")
    return [schema | {"type": one} for one in (types if isinstance(types, list) else [types])]


def of_schema(api: Json, subject: str, schema: Json, is_input: bool) -> Facts:
    """An input may come to take more types and to be optional. A reply's field may do neither."""
    allowed = forms(api, schema)
    types = sorted({form["type"] for form in allowed})
    for described in types if is_input else [" or ".join(types)]:
        yield subject, f"has the type {described}"
    for form in allowed:
        yield from ((subject, f"may be {word}") for word in form.get("enum", []))
        if "default" in form:
            yield subject, f"has the default {form['default']}"
        if "items" in form:
            yield from of_schema(api, f"{subject}[]", form["items"], is_input)
        for name, field in form.get("properties", {}).items():
            yield from of_schema(api, f"{subject}.{name}", field, is_input)
            if (name in form.get("required", [])) != is_input:
                yield f"{subject}.{name}", "is optional" if is_input else "is always present"


def page(program: Program) -> str:
    """The metrics of a server that has answered every request above."""
    with program.serve() as node:
        for request in API + LEAF:
            ask(node, request, ADMIN_TOKEN)
        return ask(node, "GET /metrics", TOKEN)[2]


def metrics(program: Program) -> Facts:
    return of_page(page(program))


def of_page(text: str) -> Facts:
    """Each series with its type and labels, in Prometheus's text format or in OpenMetrics."""
    types = dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE))
    for name, written in re.findall(r"^(\w+)(?:\{(.*)\})? ", text, re.MULTILINE):
        yield name, f"has the type {types.get(name) or types.get(name.rpartition('_')[0])}"
        labels = dict(re.findall(r'(\w+)="((?:\\.|[^"\\])*)"', written))
        yield name, f"has the labels {{{','.join(sorted(labels))}}}"
        for label in labels.keys() - {"version"}:
            yield name, f"has {label}={float(labels[label]) if label == 'le' else labels[label]}"
