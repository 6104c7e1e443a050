"""Checks on the values of tensors. In a graph each gives an Operation, and in eager mode it raises or gives None."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from eddyflow._src.control_flow import group
from eddyflow._src.dtypes import DType, as_dtype, float32
from eddyflow._src.errors import InvalidArgumentError, either
from eddyflow._src.graph import Operation, executing_eagerly, get_default_graph
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.sparse import SparseTensor
from eddyflow._src.tensor import EagerTensor, SymbolicTensor, Tensor, convert_to_tensor, convert_together, is_tensor

_Check = Callable[..., Operation | None]


def Assert(condition: Any, data: Iterable[Any], summarize: int | None = None, name: str | None = None) -> Any:
    """Fails, showing the first `summarize` elements of each item of `data`, unless `condition` holds."""
    with op_scope(name, "Assert", condition):
        condition = convert_to_tensor(condition, name="Condition")
        if isinstance(condition, EagerTensor) and condition._dims == () and condition.dtype.is_bool and condition:
            return None
        op = ops.Assert.effect(condition, *data, summarize=3 if summarize is None else summarize)
    if op is not None:
        vars(op)["mark_used"] = lambda: None
    return op


def label(tensor: Tensor) -> str:
    return tensor.name if isinstance(tensor, SymbolicTensor) else f"shape={tensor.shape} dtype={tensor.dtype.name}"


def prefix(message: Any) -> str:
    return f"{message}.  " if message else ""


def _require(holds: Tensor, claim: str, shown: dict[str, Tensor], data: Any, summarize: Any, message: Any) -> Any:
    everywhere = holds if holds._dims == () else ops.All(holds)
    if isinstance(everywhere, EagerTensor) and everywhere:
        return None
    if data is None:
        data = [] if message is None else [message]
        data.append(f"Condition {claim} did not hold element-wise:")
        for letter, tensor in shown.items():
            data += [f"{letter} ({label(tensor)}) = ", tensor]
        if isinstance(holds, EagerTensor) and holds.ndim:
            data.append(f"It first fails at index {np.argwhere(~holds.numpy())[0].tolist()}.")
    return Assert(everywhere, data, None if summarize is None else int(summarize))


def _fail_now_if_constant(compare: Any, claim: str, shown: dict[str, Tensor], data: Any, message: Any) -> None:
    """A comparison of constants fails while the graph is built."""
    if not all(isinstance(tensor, SymbolicTensor) and tensor._node.type == "Const" for tensor in shown.values()):
        return
    values = [tensor._value(False) for tensor in shown.values()]
    if not np.all(compare(*values)):
        lines = [f"{letter} ({label(shown[letter])}) = \n{value}" for letter, value in zip(shown, values, strict=True)]
        lines = [message, f"Condition {claim} did not hold element-wise:", *lines] if data is None else data
        raise InvalidArgumentError(None, None, "\n".join(str(line) for line in lines if line))


_COMPARISONS = {
    "==": (ops.Equal, operator.eq),
    "!=": (ops.NotEqual, operator.ne),
    "<": (ops.Less, operator.lt),
    "<=": (ops.LessEqual, operator.le),
    ">": (ops.Greater, operator.gt),
    ">=": (ops.GreaterEqual, operator.ge),
}


def _comparison(default_name: str, symbol: str) -> tuple[_Check, _Check]:
    op, compare = _COMPARISONS[symbol]
    claim = f"x {symbol} y"

    def v1(
        x: Any, y: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
    ) -> Any:
        with op_scope(name, default_name, x, y):
            if x is y and symbol == "==":
                return passed()
            x, y = convert_together(x, y)
            holds, shown = op(x, y), {"x": x, "y": y}
            _fail_now_if_constant(compare, claim, shown, data, message)
            return _require(holds, claim, shown, data, summarize, message)

    def v2(x: Any, y: Any, message: Any = None, summarize: Any = None, name: str | None = None) -> Any:
        return v1(x, y, None, summarize, message, name)

    return v2, v1


def _sign_check(default_name: str, symbol: str) -> tuple[_Check, _Check]:
    op, compare = _COMPARISONS[symbol]
    claim = f"x {symbol} 0"

    def v1(x: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None) -> Any:
        with op_scope(name, default_name, x):
            x = convert_to_tensor(x, name="x")
            holds = op(x, 0)
            _fail_now_if_constant(lambda value: compare(value, 0), claim, {"x": x}, data, message)
            return _require(holds, claim, {"x": x}, data, summarize, message)

    def v2(x: Any, message: Any = None, summarize: Any = None, name: str | None = None) -> Any:
        return v1(x, None, summarize, message, name)

    return v2, v1


assert_equal, assert_equal_v1 = _comparison("assert_equal", "==")
assert_less, assert_less_v1 = _comparison("assert_less", "<")
assert_less_equal, assert_less_equal_v1 = _comparison("assert_less_equal", "<=")
assert_greater, assert_greater_v1 = _comparison("assert_greater", ">")
assert_greater_equal, assert_greater_equal_v1 = _comparison("assert_greater_equal", ">=")
_, assert_none_equal_v1 = _comparison("assert_none_equal", "!=")
assert_negative, assert_negative_v1 = _sign_check("assert_negative", "<")
assert_positive, assert_positive_v1 = _sign_check("assert_positive", ">")
assert_non_negative, assert_non_negative_v1 = _sign_check("assert_non_negative", ">=")
assert_non_positive, assert_non_positive_v1 = _sign_check("assert_non_positive", "<=")


def assert_none_equal(x: Any, y: Any, summarize: Any = None, message: Any = None, name: str | None = None) -> Any:
    return assert_none_equal_v1(x, y, None, summarize, message, name)


def assert_near_v1(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """Each tolerance is by default ten times the dtype's epsilon."""
    with op_scope(name, "assert_near", x, y):
        x, y = convert_together(x, y)
        default = 10 * float(np.finfo(x.dtype.as_numpy_dtype).eps)
        rtol, atol = (convert_to_tensor(default if given is None else given, x.dtype) for given in (rtol, atol))
        holds = ops.Abs(x - y) <= atol + rtol * ops.Abs(y)
        claim = "|x - y| <= atol + rtol * |y| (x and y not equal to tolerance)"
        return _require(holds, claim, {"x": x, "y": y, "rtol": rtol, "atol": atol}, data, summarize, message)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: Any = None,
    name: str | None = None,
) -> Any:
    return assert_near_v1(x, y, rtol, atol, None, summarize, message, name)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """`tensor`. It fails if that, or its gradient, holds a NaN or an infinity."""
    return ops.CheckNumerics(tensor, message=message, name=name)


def add_check_numerics_ops() -> Operation | None:
    """An op that checks every floating tensor of the default graph, in the order they were built."""
    if executing_eagerly():
        raise RuntimeError("add_check_numerics_ops() is not compatible with eager execution. Use check_numerics.")
    checks = []
    for op in get_default_graph().get_operations():
        for output in (output for output in op.outputs if output.dtype.is_floating):
            if not op._node.is_in_root:
                raise ValueError(
                    "add_check_numerics_ops() cannot reach into a loop or branch. Use check_numerics there."
                )
            checks.append(check_numerics(output, output.name))
    return group(*checks)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Tensor:
    with op_scope(name, "VerifyFinite", x):
        return check_numerics(x, message)


def assert_all_finite_v1(
    t: Any = None, msg: Any = None, name: str | None = None, x: Any = None, message: Any = None
) -> Tensor:
    return assert_all_finite(either("x", x, "t", t), either("message", message, "msg", msg), name)


def _monotony(default_name: str, op: Any) -> Callable[..., Tensor]:
    def holds(x: Any, name: str | None = None) -> Tensor:
        with op_scope(name, default_name, x):
            flat = ops.Reshape(x, [-1])
            if not is_numeric_tensor(flat):
                raise TypeError(f"Expected x to be numeric, but it has dtype {flat.dtype.name}.")
            return ops.All(op(flat[:-1], flat[1:]))

    return holds


is_non_decreasing = _monotony("is_non_decreasing", ops.LessEqual)
is_strictly_increasing = _monotony("is_strictly_increasing", ops.Less)


# Dtypes are known at once, so these raise at once.


def passed() -> Operation | None:
    return ops.NoOp.effect(name="static_checks_determined_all_ok")


def is_numeric_tensor(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and (tensor.dtype.is_floating or tensor.dtype.is_integer)


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> Any:
    tensor = convert_to_tensor(tensor.values if isinstance(tensor, SparseTensor) else tensor)
    if tensor.dtype.base_dtype != as_dtype(tf_type).base_dtype:
        raise TypeError(f"{prefix(message)}{label(tensor)} must be of type {as_dtype(tf_type)!r}; got {tensor.dtype!r}")
    return passed()


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> Any:
    x = convert_to_tensor(x, name="x")
    if not x.dtype.is_integer:
        raise TypeError(f"{prefix(message)}Expected {label(x)} to be integer type, but it is {x.dtype.name}.")
    return passed()


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> DType:
    """The floating dtype that they all have, which is float32 if nothing says."""
    found = {tensor.dtype.base_dtype for tensor in tensors or () if tensor is not None}
    found |= set() if dtype is None else {as_dtype(dtype)}
    if len(found) > 1 or not all(kind.is_floating for kind in found):
        raise ValueError(f"Expected one floating dtype, but got {', '.join(sorted(kind.name for kind in found))}.")
    return found.pop() if found else float32


def assert_proper_iterable(values: Any) -> None:
    if is_tensor(values) or isinstance(values, (SparseTensor, np.ndarray, str, bytes)):
        raise TypeError(f"Expected `values` to be a proper iterable, such as a list, but got {type(values)}.")
    if not isinstance(values, Iterable):
        raise TypeError(f"Expected `values` to be iterable, but got {type(values)}.")
