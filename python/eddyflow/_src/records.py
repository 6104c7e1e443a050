"""TFRecord files, the Examples in them, and whole files as tensors."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from eddyflow import _core
from eddyflow._src import dtypes
from eddyflow._src.errors import reject
from eddyflow._src.graph import Operation
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.sparse import SparseTensor
from eddyflow._src.tensor import Tensor, constant, convert_to_tensor


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions:
    def __init__(self, compression_type: Any = None, **tuning: Any) -> None:
        """How a file is compressed changes none of its records, so the `tuning` is not used."""
        self.compression_type = compression_type


def _compression(options: Any) -> str:
    kind = getattr(options, "compression_type", options) or ""
    return ["", "ZLIB", "GZIP"][kind] if isinstance(kind, int) else str(kind)


class TFRecordWriter:
    def __init__(self, path: Any, options: Any = None) -> None:
        self._file = _core.RecordWriter(os.fsdecode(path), _compression(options), False)

    def write(self, record: bytes | str) -> None:
        self._file.write(record.encode() if isinstance(record, str) else record)

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    return iter(_core.RecordReader(os.fsdecode(path), _compression(options), False).next, None)


def read_file(filename: Any, name: str | None = None) -> Tensor:
    return ops.ReadFile(filename, name=name)


def write_file(filename: Any, contents: Any, name: str | None = None) -> Operation | None:
    return ops.WriteFile.effect(filename, contents, name=name)


class FixedLenFeature(NamedTuple):
    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of rows of this shape. In a batch, short records are padded with the default."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    dtype: Any


def _shape_and_default(key: str, feature: Any) -> tuple[TensorShape, Tensor]:
    if not isinstance(feature, (FixedLenFeature, FixedLenSequenceFeature)):
        raise NotImplementedError(f"parse_example: {key!r} is a {type(feature).__name__}, which is not implemented")
    shape, dtype, default = TensorShape(feature.shape), dtypes.as_dtype(feature.dtype), feature.default_value
    if not shape.is_fully_defined():
        raise ValueError(f"All dimensions of the shape of feature {key} must be known, but it is {shape}.")
    if isinstance(feature, FixedLenFeature):
        return shape, constant([], dtype) if default is None else ops.Reshape(convert_to_tensor(default, dtype), shape)
    if not feature.allow_missing:
        raise ValueError(f"Unsupported: the FixedLenSequenceFeature {key} requires allow_missing to be True.")
    padding = ("" if dtype is dtypes.string else 0) if default is None else default
    return TensorShape([None]).concatenate(shape), convert_to_tensor(padding, dtype)


def parse_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """Parses one serialized Example, or a vector of them."""
    reject("parse_example", example_names=example_names)
    if not features:
        raise ValueError("Argument `features` cannot be empty.")
    sparse = sorted(key for key in features if isinstance(features[key], VarLenFeature))
    dense = sorted(set(features) - set(sparse))
    with op_scope(name, "ParseExample", serialized):
        described = [_shape_and_default(key, features[key]) for key in dense]
        outputs = ops.ParseExampleV2.outputs(
            convert_to_tensor(serialized, dtypes.string),
            *(constant(keys, dtypes.string) for keys in ([], sparse, dense, [])),
            *(default for _, default in described),
            sparse_types=[dtypes.as_dtype(features[key].dtype).base_code for key in sparse],
            **{"dense_shapes": [shape for shape, _ in described]} if dense else {},
        )
    count = len(sparse)
    parsed: dict[str, Any] = {key: SparseTensor(*outputs[i : 3 * count : count]) for i, key in enumerate(sparse)}
    return parsed | dict(zip(dense, outputs[3 * count :], strict=True))


def parse_example_v1(
    serialized: Any, features: Mapping[str, Any], name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    return parse_example(serialized, features, example_names, name)
