"""Parts of neural networks: activations, normalizers and losses."""

from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src import array_ops
from eddyflow._src.errors import either
from eddyflow._src.graph import executing_eagerly
from eddyflow._src.math_ops import cast, reduce_mean, reduce_sum
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor


def _other_axes(x: Tensor, axis: int) -> list[int]:
    if x.ndim is None or not -x.ndim <= axis < x.ndim:
        raise ValueError(f"axis {axis} is not known to be an axis of shape {x.shape}")
    return [other for other in range(x.ndim) if other != axis % x.ndim]


def along(axis: int | None, op: Callable[[Any], Tensor], x: Any) -> Tensor:
    """Applies an op of the last axis along another."""
    if axis is None or axis == -1:
        return op(x)
    x = convert_to_tensor(x)
    if x.ndim is None:
        end = array_ops.rank(x) - 1
        axes, chosen = array_ops.range(end + 1), axis if axis >= 0 else end + 1 + axis
        swap = array_ops.where(ops.Equal(axes, end), chosen, array_ops.where(ops.Equal(axes, chosen), end, axes))
        return array_ops.transpose(op(array_ops.transpose(x, swap)), swap)
    last = len(_other_axes(x, axis))
    order = list(range(last + 1))
    order[axis], order[last] = order[last], order[axis]
    return op(x) if order == sorted(order) else array_ops.transpose(op(array_ops.transpose(x, order)), order)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    return along(
        1 if data_format and data_format.startswith("NC") else None, lambda x: ops.BiasAdd(x, bias, name=name), value
    )


def _normalizer(op: _core.Op) -> Callable[..., Tensor]:
    def normalize(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
        return along(either("axis", axis, "dim", dim), lambda x: op(x, name=name), logits)

    return normalize


softmax = _normalizer(ops.Softmax)
log_softmax = _normalizer(ops.LogSoftmax)


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    with op_scope(name, "l2_normalize", x) as name:
        x = convert_to_tensor(x)
        squares = reduce_sum(ops.Square(x), either("axis", axis, "dim", dim), keepdims=True)
        return ops.Mul(x, ops.Rsqrt(ops.Maximum(squares, epsilon)), name=name)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    with op_scope(name, "L2Loss", t) as name:
        return ops.Mul(reduce_sum(ops.Square(t)), 0.5, name=name)


def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance. As in TensorFlow, `shift` is unused."""
    with op_scope(name, "moments", x, axes):
        x = convert_to_tensor(x)
        mean = reduce_mean(x, axes, keepdims=True, name="mean")
        variance = reduce_mean(ops.SquaredDifference(x, mean), axes, keepdims, name="variance")
        return mean if keepdims else ops.Reshape(mean, ops.Shape(variance)), variance


def moments_v1(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    return moments(x, axes, shift, bool(either("keepdims", keepdims, "keep_dims", keep_dims)), name)


def _require_both(labels: Any, logits: Any) -> None:
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be provided")


def sparse_softmax_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    _require_both(labels, logits)
    with op_scope(name, "SparseSoftmaxCrossEntropyWithLogits", labels, logits):
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        # TensorFlow raises ValueError for this in eager mode too.
        if logits.ndim is not None and not labels.shape.is_compatible_with(logits.shape[:-1]):
            raise ValueError(
                f"`labels` of shape {labels.shape} must match `logits`, {logits.shape}, without its last axis"
            )
        losses = ops.SparseSoftmaxCrossEntropyWithLogits.outputs(logits, labels)[0]
        if not executing_eagerly():
            losses.set_shape(labels.shape.merge_with(logits.shape[:-1]))
        return losses


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: int | None = -1, name: str | None = None
) -> Tensor:
    _require_both(labels, logits)
    with op_scope(name, "softmax_cross_entropy_with_logits", labels, logits):
        logits = convert_to_tensor(logits)
        labels = cast(convert_to_tensor(labels, dtype_hint=logits.dtype), logits.dtype)
        if axis is not None and axis != -1:
            order = _other_axes(logits, axis)
            logits, labels = (array_ops.transpose(x, [*order, axis % (len(order) + 1)]) for x in (logits, labels))
        return ops.SoftmaxCrossEntropyWithLogits.outputs(logits, labels)[0]


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    return softmax_cross_entropy_with_logits(labels, logits, either("axis", axis, "dim", dim), name)


def softmax_cross_entropy_with_logits_v1(
    labels: Any = None, logits: Any = None, dim: int = -1, name: str | None = None, axis: int | None = None
) -> Tensor:
    """No gradient flows into the labels."""
    _require_both(labels, logits)
    with op_scope(name, "softmax_cross_entropy_with_logits_sg", labels, logits) as name:
        logits = convert_to_tensor(logits)
        labels = ops.StopGradient(convert_to_tensor(labels, dtype_hint=logits.dtype), name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, axis, name, None if dim == -1 else dim)


def sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    _require_both(labels, logits)
    with op_scope(name, "logistic_loss", labels, logits) as name:
        logits = convert_to_tensor(logits)
        labels = convert_to_tensor(labels, dtype_hint=logits.dtype)
        if not labels.shape.is_compatible_with(logits.shape):
            raise ValueError(
                f"`logits` and `labels` must have the same shape, received ({logits.shape} vs {labels.shape})."
            )
        return ops.SigmoidCrossEntropyWithLogits(logits, labels, name=name)
