"""Hash tables that are filled once, and the files that they may be filled from."""

from __future__ import annotations

import os
import uuid
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes
from eddyflow._src.function import Function
from eddyflow._src.graph import GraphKeys, Operation, add_to_collection, executing_eagerly
from eddyflow._src.raw import ops
from eddyflow._src.scopes import init_scope
from eddyflow._src.sparse import SparseTensor
from eddyflow._src.tensor import Convertible, Tensor, convert_to_tensor, is_tensor
from eddyflow._src.tracking import Trackable


class Asset(Trackable, Convertible):
    """A file that a SavedModel takes with it."""

    def __init__(self, path: Any) -> None:
        with init_scope():
            self.asset_path = convert_to_tensor(path if is_tensor(path) else os.fsencode(path), name="asset_path")

    def _to_tensor(self) -> Tensor:
        return self.asset_path


class Resource(Trackable):
    """A SavedModel holds the functions that make one again: `_create_resource`, and then `_initialize`."""

    resource_handle: Tensor


class KeyValueTensorInitializer(Trackable):
    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        with init_scope():
            self._keys, self._values = convert_to_tensor(keys, key_dtype), convert_to_tensor(values, value_dtype)
        self.key_dtype, self.value_dtype = self._keys.dtype, self._values.dtype

    def initialize(self, table: Resource) -> Operation | None:
        return ops.LookupTableImportV2.effect(table.resource_handle, self._keys, self._values)


class TextFileIndex:
    WHOLE_LINE, LINE_NUMBER = -2, -1


class TextFileInitializer(Trackable):
    """An index is a column of each line, or a TextFileIndex."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        self._filename = filename if isinstance(filename, Asset) else Asset(filename)
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        self._options = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": -1 if vocab_size is None else vocab_size,
            "delimiter": delimiter,
            "offset": value_index_offset,
        }

    def initialize(self, table: Resource) -> Operation | None:
        path = self._filename.asset_path
        if hasattr(path, "graph"):
            path.graph.add_to_collection(GraphKeys.ASSET_FILEPATHS, path)
        return ops.InitializeTableFromTextFileV2.effect(table.resource_handle, path, **self._options)


class StaticHashTable(Resource):
    def __init__(
        self, initializer: Any, default_value: Any, name: str | None = None, experimental_is_anonymous: bool = False
    ) -> None:
        self._initializer = initializer
        self.key_dtype, self.value_dtype = initializer.key_dtype, initializer.value_dtype
        self.name = name or "hash_table"
        with init_scope():
            self.default_value = convert_to_tensor(default_value, self.value_dtype)
            if executing_eagerly():
                self.resource_handle = _core.make_table(self.key_dtype, self.value_dtype, False)
            else:
                self.resource_handle = self._declare(self.name)
            self.initializer = initializer.initialize(self)
            if self.initializer is not None:
                add_to_collection(GraphKeys.TABLE_INITIALIZERS, self.initializer)

    def _declare(self, name: str) -> Tensor:
        return ops.HashTableV2(key_dtype=self.key_dtype, value_dtype=self.value_dtype, name=name)

    def _saved_functions(self) -> dict[str, Any]:
        # Tables of one name are one table to TensorFlow.
        name = f"hash_table_{uuid.uuid4().hex}"

        def initialize() -> int:
            self._initializer.initialize(self)
            return 1

        functions = {"_create_resource": lambda: self._declare(name), "_initialize": initialize}
        return {key: Function(each, [], False) for key, each in (functions | {"_destroy_resource": lambda: 1}).items()}

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        if isinstance(keys, SparseTensor):
            return SparseTensor(keys.indices, self.lookup(keys.values, name), keys.dense_shape)
        keys = convert_to_tensor(keys, dtype_hint=self.key_dtype)
        if keys.dtype.base_dtype is not self.key_dtype:
            raise TypeError(f"Dtype of argument `keys` must be {self.key_dtype}, received: {keys.dtype}")
        return ops.LookupTableFindV2(self.resource_handle, keys, self.default_value, name=name)

    __getitem__ = lookup

    def size(self, name: str | None = None) -> Tensor:
        return ops.LookupTableSizeV2(self.resource_handle, name=name)

    def export(self, name: str | None = None) -> tuple[Tensor, ...]:
        types = {"Tkeys": self.key_dtype, "Tvalues": self.value_dtype}
        return tuple(ops.LookupTableExportV2.outputs(self.resource_handle, name=name, **types))
