"""The message classes, made from the engine's own schemas.

They live in a pool of their own, so TensorBoard's or TensorFlow's may be in the same process.
"""

import os
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from eddyflow import _core
from eddyflow._src.shapes import TensorShape

_pool: Any = descriptor_pool.DescriptorPool()
for _schema in _core.schemas():
    _pool.AddSerializedFile(_schema)

DataType = EnumTypeWrapper(_pool.FindEnumTypeByName("eddyflow.proto.DataType"))


def __getattr__(name: str) -> Any:
    """Each message's class, and each value of DataType, under its own name."""
    if name.startswith("DT_"):
        return DataType.Value(name)
    try:
        descriptor = _pool.FindMessageTypeByName(f"eddyflow.proto.{name}")
    except KeyError:
        raise AttributeError(name) from None
    return globals().setdefault(name, message_factory.GetMessageClass(descriptor))


def read(path: Any, kind: Any) -> Any:
    return kind.FromString(_core.read_message(os.fsdecode(path), kind.DESCRIPTOR.full_name))


def write(path: Any, message: Any, as_text: bool = False) -> None:
    """The file appears whole or not at all."""
    name = f"eddyflow.proto.{message.DESCRIPTOR.name}"
    _core.write_message(os.fsdecode(path), name, message.SerializeToString(deterministic=True), as_text)


def shape_message(shape: Any) -> Any:
    sizes = TensorShape(shape)._sizes
    dims = [{"size": -1 if size is None else size} for size in sizes or ()]
    return __getattr__("TensorShapeProto")(dim=dims, unknown_rank=sizes is None)


def shape_of(message: Any) -> TensorShape:
    return TensorShape(None if message.unknown_rank else [None if dim.size < 0 else dim.size for dim in message.dim])
