"""Lists of tensors for loops to fill."""

import copy
from typing import Any

from eddyflow._src.dtypes import as_dtype
from eddyflow._src.errors import reject
from eddyflow._src.graph import executing_eagerly, uses_control_flow_v2
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, convert_to_tensor, is_tensor


class TensorArray:
    """A write gives the array to use from then on.

    Under TensorFlow 1's control flow an element may be written once. There and in eager mode, it may by default be
    read once.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        reject("TensorArray", handle=handle, flow=flow)
        if size is None:
            raise ValueError("Size must be provided if handle is not provided")
        self.dtype = as_dtype(dtype).base_dtype
        self.dynamic_size = bool(dynamic_size)
        self._infer_shape = bool(infer_shape)
        self._fixed_size = None if dynamic_size or is_tensor(size) else int(size)
        self._is_eager = executing_eagerly()
        is_v1 = not (self._is_eager or uses_control_flow_v2())
        self.flow = ops.TensorArrayV3(
            size,
            dtype=self.dtype,
            element_shape=TensorShape(element_shape),
            dynamic_size=self.dynamic_size,
            clear_after_read=(is_v1 or self._is_eager) and (clear_after_read is None or bool(clear_after_read)),
            write_once=is_v1,
            infer_shape=self._infer_shape,
            shared=self._is_eager,
            name=name or "TensorArray",
        )

    def _with_flow(self, flow: Tensor) -> "TensorArray":
        # An eager array changes in place, so the result of a write may be dropped.
        result = self if self._is_eager and executing_eagerly() else copy.copy(self)
        result.flow = flow
        return result

    def _element(self, value: Any) -> Any:
        return convert_to_tensor(value, self.dtype) if is_tensor(value) else value

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self.flow._element_dims)

    def write(self, index: Any, value: Any, name: str | None = None) -> "TensorArray":
        return self._with_flow(
            ops.TensorArrayWriteV3(self.flow, index, self._element(value), infer_shape=self._infer_shape, name=name)
        )

    def unstack(self, value: Any, name: str | None = None) -> "TensorArray":
        return self._with_flow(
            ops.TensorArrayScatterV3(self.flow, self._element(value), infer_shape=self._infer_shape, name=name)
        )

    def read(self, index: Any, name: str | None = None) -> Tensor:
        return ops.TensorArrayReadV3(self.flow, index, name=name)

    def stack(self, name: str | None = None) -> Tensor:
        stacked = ops.TensorArrayGatherV3(self.flow, name=name)
        if stacked.shape:
            stacked.set_shape([self._fixed_size, *stacked.shape[1:]])
        return stacked

    def size(self, name: str | None = None) -> Tensor:
        return ops.TensorArraySizeV3(self.flow, name=name)

    def identity(self) -> "TensorArray":
        return self._with_flow(ops.Identity(self.flow))

    def mark_used(self) -> None:
        """Says that dropping this result is meant."""

    def __getattr__(self, name: str) -> Any:
        if name in ("concat", "split", "gather", "scatter", "grad", "close", "handle"):
            raise NotImplementedError(f"TensorArray.{name} is not implemented")
        raise AttributeError(f"'TensorArray' object has no attribute {name!r}")
