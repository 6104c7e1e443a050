"""Penalties on variables, and the collection that `get_variable` adds them to."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any

from eddyflow._src.graph import GraphKeys, using
from eddyflow._src.math_ops import add_n, reduce_sum
from eddyflow._src.nn import l2_loss
from eddyflow._src.raw import ops
from eddyflow._src.scopes import init_scope, name_scope
from eddyflow._src.tensor import Convertible, Tensor, constant, convert_to_tensor
from eddyflow._src.variable_creation import home_graph

#: Gives the penalty on a variable, or None for none.
Regularizer = Callable[[Any], Tensor | None]


class _LazyLoss(Convertible):
    """The penalty on an eager variable, computed anew wherever it is used."""

    def __init__(self, name: str, compute: Callable[[], Any]) -> None:
        self.name = name
        self._compute = compute

    def _to_tensor(self) -> Tensor:
        return convert_to_tensor(self._compute())

    __call__ = _to_tensor


def add_loss(regularizer: Regularizer, variable: Any, name: str) -> None:
    home = home_graph()
    graph = home if home.building_function else getattr(variable, "graph", None)
    with init_scope(), using(graph), name_scope(name + "/Regularizer/") as scope:
        loss: Any = regularizer(variable)
    if loss is not None:
        is_value = getattr(loss, "graph", None) is None
        home.add_to_collection(
            GraphKeys.REGULARIZATION_LOSSES, _LazyLoss(scope, lambda: regularizer(variable)) if is_value else loss
        )


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    return home_graph().get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    losses = get_regularization_losses(scope)
    return add_n(losses, name=name) if losses else constant(0.0)


def no_regularizer(_: Any) -> None:
    """Turns off the regularizer of an outer scope."""


def _scaled(measure: Callable[[Any], Tensor], default_name: str) -> Callable[..., Regularizer]:
    def make(scale: Any, scope: str | None = None) -> Regularizer:
        if isinstance(scale, numbers.Integral) or (isinstance(scale, numbers.Real) and scale < 0):
            raise ValueError(f"`scale` must be a float that is not negative, but is {scale!r}")

        def penalty(weights: Any) -> Tensor:
            with name_scope(scope, default_name, [weights]) as name:
                return ops.Mul(convert_to_tensor(scale, weights.dtype, name="scale"), measure(weights), name=name)

        return no_regularizer if isinstance(scale, numbers.Real) and scale == 0 else penalty

    return make


l1_regularizer = _scaled(lambda weights: reduce_sum(ops.Abs(weights)), "l1_regularizer")
l2_regularizer = _scaled(l2_loss, "l2_regularizer")


def sum_regularizer(regularizer_list: Iterable[Regularizer | None], scope: str | None = None) -> Regularizer | None:
    terms = [regularizer for regularizer in regularizer_list if regularizer is not None]

    def penalty(weights: Any) -> Tensor | None:
        with name_scope(scope, "sum_regularizer", [weights]) as name:
            losses = [loss for term in terms if (loss := term(weights)) is not None]
            return add_n(losses, name=name) if losses else None

    return penalty if terms else None


def l1_l2_regularizer(scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None) -> Regularizer | None:
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)], scope or "l1_l2_regularizer")


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Tensor:
    """The sum of the penalties on these weights, which also joins the regularization losses."""
    weights = weights_list or home_graph().get_collection(GraphKeys.WEIGHTS)
    if not weights:
        raise ValueError("No weights to regularize. Pass `weights_list`.")
    with name_scope("get_regularization_penalty", values=weights) as name:
        penalties = [constant(0.0) if (penalty := regularizer(each)) is None else penalty for each in weights]
        if any(penalty.shape.rank != 0 for penalty in penalties):
            raise ValueError(f"A penalty must be a scalar, but the shapes are {[each.shape for each in penalties]}")
        total = add_n(penalties, name=name)
    home_graph().add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
    return total
