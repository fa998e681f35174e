"""The parts of Reverb's gRPC schema that Sluice speaks, as protobuf classes.

Reverb's own bindings import TensorFlow, and several of their calls cannot be given a deadline.
The field numbers below are those of dm-reverb 0.14. The classes live in a pool of their own, so
they do not clash with Reverb's in a process that has both.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "/deepmind.reverb.ReverbService/"

# message -> field -> (number, type). A type in a list is repeated.
_SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Dim": {"size": (1, "int64")},
    "Shape": {"dim": (2, ["Dim"])},
    "Tensor": {
        "dtype": (1, "int32"),
        "shape": (2, "Shape"),
        "content": (4, "bytes"),
        "strings": (8, ["bytes"]),
    },
    "Tensors": {"tensors": (1, ["Tensor"])},
    "Range": {"episode": (1, "uint64"), "start": (2, "int32"), "end": (3, "int32")},
    "Chunk": {
        "key": (1, "uint64"),
        "range": (2, "Range"),
        "data": (5, "Tensors"),
        "tensor_count": (6, "int32"),
        "uncompressed_size": (7, "int64"),
    },
    "Slice": {
        "chunk_key": (1, "uint64"),
        "offset": (2, "int32"),
        "length": (3, "int32"),
        "index": (4, "int32"),
    },
    "Column": {"slices": (1, ["Slice"]), "squeeze": (2, "bool")},
    "Trajectory": {"columns": (1, ["Column"])},
    "Item": {
        "key": (1, "uint64"),
        "table": (2, "string"),
        "priority": (5, "double"),
        "trajectory": (8, "Trajectory"),
    },
    "InsertRequest": {
        "chunks": (1, ["Chunk"]),
        "items": (2, ["Item"]),
        "keep_chunk_keys": (3, ["uint64"]),
    },
    "InsertResponse": {"keys": (1, ["uint64"])},
    "Timeout": {"milliseconds": (1, "int64")},
    "SampleRequest": {"table": (1, "string"), "count": (2, "int64"), "timeout": (3, "Timeout")},
    "SampledItem": {"priority": (5, "double")},  # An Item, of which no more need be parsed.
    "SampleInfo": {
        "item": (1, "SampledItem"),
        "probability": (2, "double"),
        "table_size": (3, "int64"),
    },
    "SampleEntry": {"info": (1, "SampleInfo"), "chunks": (2, ["Chunk"]), "last": (3, "bool")},
    "SampleResponse": {"entries": (1, ["SampleEntry"])},
    "Update": {"key": (1, "uint64"), "priority": (2, "double")},
    "MutateRequest": {
        "table": (1, "string"),
        "updates": (2, ["Update"]),
        "delete_keys": (3, ["uint64"]),
    },
    "CallStats": {"completed": (2, "int64")},
    "LimiterInfo": {"inserts": (5, "CallStats"), "samples": (6, "CallStats")},
    "TableInfo": {
        "max_size": (3, "int64"),
        "limiter": (5, "LimiterInfo"),
        "size": (7, "int64"),
        "name": (8, "string"),
    },
    # Reverb's `tables_state_id` is a message of two random numbers, which are only compared.
    "InfoResponse": {"start_id": (1, "bytes"), "tables": (2, ["TableInfo"])},
    "CheckpointResponse": {"path": (1, "string")},
    # TensorFlow's StructuredValue, for a dict of tensor specs.
    "TensorSpec": {"shape": (2, "Shape"), "dtype": (3, "int32")},
    "Entry": {"key": (1, "string"), "value": (2, "Structure")},
    "Entries": {"entries": (1, ["Entry"])},
    "Structure": {"tensor": (33, "TensorSpec"), "dict": (53, "Entries")},
}


def _build_pool() -> Any:
    """Compiles `_SCHEMA` into a protobuf descriptor pool."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", package="wire", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            field = message.field.add(name=field_name, number=number, label=kinds.LABEL_OPTIONAL)
            if isinstance(declared, list):
                field.label = kinds.LABEL_REPEATED
                declared = declared[0]
            if declared in _SCHEMA:
                field.type = kinds.TYPE_MESSAGE
                field.type_name = f".wire.{declared}"
            else:
                field.type = getattr(kinds, f"TYPE_{declared.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()


def _message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"wire.{name}"))


Chunk = _message_class("Chunk")
Column = _message_class("Column")
Trajectory = _message_class("Trajectory")
InsertRequest = _message_class("InsertRequest")
InsertResponse = _message_class("InsertResponse")
SampleRequest = _message_class("SampleRequest")
SampleResponse = _message_class("SampleResponse")
MutateRequest = _message_class("MutateRequest")
InfoResponse = _message_class("InfoResponse")
CheckpointResponse = _message_class("CheckpointResponse")
Structure = _message_class("Structure")
