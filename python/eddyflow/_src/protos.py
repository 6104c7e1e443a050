"""The message classes, made from the engine's own schemas.

They live in a pool of their own, so TensorBoard's or TensorFlow's may be in the same process.
"""

from typing import Any

from google.protobuf import descriptor_pool, message_factory

from eddyflow import _core

_pool: Any = descriptor_pool.DescriptorPool()
for _schema in _core.schemas():
    _pool.AddSerializedFile(_schema)


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"eddyflow.proto.{name}"))


AttrValue = _message("AttrValue")
ConfigProto = _message("ConfigProto")
Event = _message("Event")
GPUOptions = _message("GPUOptions")
GraphDef = _message("GraphDef")
GraphOptions = _message("GraphOptions")
NodeDef = _message("NodeDef")
OptimizerOptions = _message("OptimizerOptions")
RunOptions = _message("RunOptions")
Summary = _message("Summary")
