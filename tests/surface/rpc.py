"""gRPC: services, messages and field numbers by server reflection, and the statuses of calls."""

from typing import Any

import grpc
from facts import Facts
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from program import PATIENCE_S, TOKEN, Program

CALLS: list[tuple[str, dict[str, object], str]] = [
    ("Next", {}, TOKEN),
    ("Next", {"name": "order", "key": "42", "count": 2}, TOKEN),
    ("Next", {"name": "gene"}, TOKEN),
    ("Next", {"name": "nothing"}, TOKEN),
    ("Next", {"name": "tiny", "count": 10}, TOKEN),
    ("Next", {}, "wrong"),
    ("Stream", {"count": 3, "batch_size": 2}, TOKEN),
    ("Decode", {"id": "1785223470585921538"}, TOKEN),
]


class Authorised:
    """A channel that sends the token with the reflection client's one call."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel

    def stream_stream(self, *arguments: Any, **options: Any) -> Any:
        call = self.channel.stream_stream(*arguments, **options)
        return lambda requests: call(requests, PATIENCE_S, bearer(TOKEN))


def bearer(token: str) -> list[tuple[str, str]]:
    return [("authorization", f"Bearer {token}")]


def services(program: Program) -> Facts:
    direct = [("grpc.enable_http_proxy", 0)]
    with (
        program.serve() as node,
        grpc.insecure_channel(f"127.0.0.1:{node.http}", direct) as channel,
    ):
        database = ProtoReflectionDescriptorDatabase(Authorised(channel))
        pool = descriptor_pool.DescriptorPool(database)
        for name in database.get_services():
            for method in pool.FindServiceByName(name).methods:
                yield from of_method(method)
        for name, fields, token in CALLS:
            method = pool.FindServiceByName("nivis.v1.Ids").methods_by_name[name]
            outcome = call(channel, method, fields, token)
            yield from ((f"{name}({fields}) with {token}", fact) for fact in outcome)


def of_method(method: Any) -> Facts:
    yield (
        method.full_name,
        f"takes {'a stream of ' * method.client_streaming}{method.input_type.full_name}",
    )
    yield (
        method.full_name,
        f"gives {'a stream of ' * method.server_streaming}{method.output_type.full_name}",
    )
    yield from of_message(method.input_type)
    yield from of_message(method.output_type)


def of_message(message: Any) -> Facts:
    for field in message.fields:
        named = field.message_type or field.enum_type
        kind = (
            named.full_name if named else descriptor_pb2.FieldDescriptorProto.Type.Name(field.type)
        )
        yield field.full_name, f"has the number {field.number}"
        yield field.full_name, f"has the type {'repeated ' * field.is_repeated}{kind}"
        yield (
            field.full_name,
            f"is in the oneof {field.containing_oneof and field.containing_oneof.name}",
        )
        if field.message_type:
            yield from of_message(field.message_type)
        if field.enum_type:
            yield from ((kind, f"has {v.name} = {v.number}") for v in field.enum_type.values)


def call(channel: Any, method: Any, fields: dict[str, object], token: str) -> list[str]:
    """The fields that the replies fill, or the status of the refusal."""
    request, reply = map(message_factory.GetMessageClass, [method.input_type, method.output_type])
    # On the wire, a single reply is a stream of one.
    send = channel.unary_stream(f"/nivis.v1.Ids/{method.name}", None, reply.FromString)
    try:
        replies = list(send(request(**fields).SerializeToString(), PATIENCE_S, bearer(token)))
    except grpc.RpcError as error:
        return [f"fails with {error.code().name}"]
    return [f"fills {field.name}" for one in replies for field, _ in one.ListFields()]
