"""TensorFlow 1's optimizers."""

from collections.abc import Iterable
from typing import Any

from eddyflow._src import dtypes, initializers
from eddyflow._src.control_flow import group
from eddyflow._src.gradients import GradientTape, gradients
from eddyflow._src.graph import Graph, GraphKeys, Operation, executing_eagerly, get_default_graph
from eddyflow._src.math_ops import cast
from eddyflow._src.raw import ops
from eddyflow._src.scopes import control_dependencies, graph_of, name_scope
from eddyflow._src.state_ops import assign_add
from eddyflow._src.tensor import Tensor, convert_to_tensor
from eddyflow._src.variable_scope import get_variable
from eddyflow._src.variables import Variable


class Optimizer:
    """Every gradient is computed before any variable changes, so the gates make no difference."""

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        self._name = name

    def get_name(self) -> str:
        return self._name

    def variables(self) -> list[Variable]:
        return []

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError

    def compute_gradients(
        self,
        loss: Any,
        var_list: Iterable[Variable] | None = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Tensor | None, Variable]]:
        variables = None if var_list is None else list(var_list)
        if callable(loss):
            with GradientTape() as tape:
                tape.watch(variables or [])
                value = loss()
            variables = list(tape.watched_variables()) if variables is None else variables
            return list(zip(tape.gradient(value, variables, grad_loss), variables, strict=True))
        graph = graph_of(loss)
        if graph is None:
            raise RuntimeError(
                "`loss` passed to Optimizer.compute_gradients should be a function when eager execution is enabled."
            )
        variables = graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if variables is None else variables
        if not variables:
            raise ValueError("No variables to optimize.")
        return list(zip(gradients(loss, variables, grad_loss), variables, strict=True))

    def _update(self, gradient: Any, variable: Variable) -> Any:
        with name_scope("update_" + variable.name.removesuffix(":0")):
            update = self._apply_dense(convert_to_tensor(gradient, variable.dtype), variable)
            if variable.constraint is None:
                return update
            with control_dependencies([update]):
                return variable.assign(variable.constraint(variable.read_value()), read_value=False)

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Variable]], global_step: Any = None, name: str | None = None
    ) -> Operation | None:
        pairs = list(grads_and_vars)
        if all(gradient is None for gradient, _ in pairs):
            raise ValueError(
                f"No gradients provided for any variable: {[variable.name for _, variable in pairs]}. "
                "The loss does not depend on them."
            )
        with name_scope(name, self._name, pairs) as scope:
            updates = [self._update(gradient, variable) for gradient, variable in pairs if gradient is not None]
            if global_step is not None:
                with control_dependencies(updates):
                    updates = [assign_add(global_step, 1)]
            step = group(updates, name=scope)
            if not executing_eagerly():
                get_default_graph().add_to_collection(GraphKeys.TRAIN_OP, step)
            return step

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Iterable[Variable] | None = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation | None:
        return self.apply_gradients(self.compute_gradients(loss, var_list, grad_loss=grad_loss), global_step, name)


class GradientDescentOptimizer(Optimizer):
    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        rate = self._learning_rate() if callable(self._learning_rate) else self._learning_rate
        rate = cast(convert_to_tensor(rate, name="learning_rate"), var.dtype)
        return var._update(ops.ApplyGradientDescent, ops.ResourceApplyGradientDescent, rate, grad, read_value=False)


def get_global_step(graph: Graph | None = None) -> Any:
    return next(iter((graph or get_default_graph()).get_collection(GraphKeys.GLOBAL_STEP)), None)


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    if get_global_step(graph) is None:
        with name_scope(None) if executing_eagerly() else graph.as_default():
            graph.add_to_collection(
                GraphKeys.GLOBAL_STEP,
                get_variable("global_step", [], dtypes.int64, initializers.Zeros(), trainable=False),
            )
    return get_global_step(graph)
