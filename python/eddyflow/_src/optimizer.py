"""The base class of TensorFlow 1's optimizers, with the hooks that users' subclasses fill in."""

from collections.abc import Iterable
from typing import Any

from eddyflow._src import array_ops, initializers, nest, sharing
from eddyflow._src.control_flow import group
from eddyflow._src.gradients import GradientTape, gradients
from eddyflow._src.graph import GraphKeys, Operation, executing_eagerly, get_default_graph, outermost_graph
from eddyflow._src.operators import Reference
from eddyflow._src.raw import ops
from eddyflow._src.scopes import control_dependencies, graph_of, init_scope, name_scope, op_scope
from eddyflow._src.sparse import IndexedSlices
from eddyflow._src.state_ops import assign_add
from eddyflow._src.tensor import Tensor, convert_to_tensor
from eddyflow._src.tracking import Trackable
from eddyflow._src.variable_scope import variable_scope
from eddyflow._src.variables import ResourceVariable, Variable, VariableV1


def _make_slot(primary: Variable, suffix: str, initializer: Any, shape: Any, dtype: Any) -> Variable:
    """A variable of the same kind as `primary`, named after it."""
    default_name = f"{primary._shared_name}/{suffix}"
    with variable_scope(None, default_name, auxiliary_name_scope=False) as scope, name_scope(None):
        slot: Variable = sharing.get(
            scope.name,
            shape if callable(initializer) else None,
            dtype,
            initializer,
            reuse=sharing.AUTO_REUSE if scope.reuse else False,
            trainable=False,
            use_resource=isinstance(primary, ResourceVariable),
            validate_shape=shape.is_fully_defined(),
        )
    if (part := primary._save_slice_info) is not None and shape == primary.shape:
        own_suffix = scope.name.rpartition(primary._shared_name)[2]
        slot._set_save_slice_info(part._replace(full_name=part.full_name + own_suffix))
    return slot


def _require_floats(values: Iterable[Any]) -> None:
    for value in values:
        if not value.dtype.is_floating:
            raise ValueError(f"Invalid type {value.dtype.name} for {value!r}: an optimizer needs floating point.")


class Optimizer(Trackable):
    """Every gradient is computed before any variable changes, so the gates make no difference."""

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("An optimizer needs a name.")
        self._use_locking = use_locking
        self._name = name
        self._slots: dict[str, dict[Reference, Variable]] = {}
        #: By name and graph.
        self._non_slot_dict: dict[tuple[str, Any], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get(name, {}).get(var.ref())

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """The optimizer's own state in the default graph, by name."""
        state = [slot for slots in self._slots.values() for slot in slots.values()] + [*self._non_slot_dict.values()]
        return sorted((each for each in state if each.graph is outermost_graph()), key=lambda each: each.name)

    def _attributes(self) -> dict[str, Any]:
        return {name: variable for (name, graph), variable in self._non_slot_dict.items() if graph is outermost_graph()}

    def _slot_variables(self) -> Iterable[tuple[Any, str, Any]]:
        return [(key.deref(), name, slot) for name in sorted(self._slots) for key, slot in self._slots[name].items()]

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        if callable(loss):
            with GradientTape() as tape:
                tape.watch(nest.flatten([] if var_list is None else var_list))
                value = loss()
            variables = nest.flatten(tape.watched_variables() if var_list is None else var_list)
            return list(zip(tape.gradient(value, variables, grad_loss), variables, strict=True))
        graph = graph_of(loss)
        if graph is None:
            raise RuntimeError(
                "`loss` passed to Optimizer.compute_gradients should be a function when eager execution is enabled."
            )
        _require_floats([loss])
        variables = graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else nest.flatten(var_list)
        if not variables:
            raise ValueError("No variables to optimize.")
        return list(zip(gradients(loss, variables, grad_loss), variables, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Variable]], global_step: Any = None, name: str | None = None
    ) -> Operation | None:
        given = list(grads_and_vars)
        pairs = [(gradient, variable) for gradient, variable in given if gradient is not None]
        if not given:
            raise ValueError("No variables to optimize.")
        if not pairs:
            raise ValueError(
                f"No gradients provided for any variable: {[variable.name for _, variable in given]}. "
                "The loss does not depend on them."
            )
        variables = [variable for _, variable in pairs]
        if strangers := [each for each in variables if not isinstance(each, Variable)]:
            raise NotImplementedError(f"Trying to update {strangers[0]!r}, but only a variable can be trained.")
        _require_floats(variables)
        with variables[0]._in_own_graph(), init_scope():
            self._create_slots(variables)
        with op_scope(name, self._name, variables) as scope:
            self._prepare()
            updates = [self._update(gradient, variable) for gradient, variable in pairs]
            step = self._finish(updates, scope if global_step is None else "update")
            if global_step is not None:
                with control_dependencies([] if step is None else [step]):
                    step = group(assign_add(global_step, 1), name=scope)
            if not executing_eagerly():
                get_default_graph().add_to_collection(GraphKeys.TRAIN_OP, step)
            return step

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation | None:
        pairs = self.compute_gradients(loss, var_list=var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def _update(self, gradient: Any, variable: Variable) -> Any:
        is_resource = isinstance(variable, ResourceVariable)
        with op_scope(None, "update_" + variable._shared_name):
            if not isinstance(gradient, IndexedSlices):
                apply = self._resource_apply_dense if is_resource else self._apply_dense
                update = apply(convert_to_tensor(gradient, variable.dtype.base_dtype), variable)
            elif is_resource:
                update = self._resource_apply_sparse_duplicate_indices(gradient.values, variable, gradient.indices)
            else:
                update = self._apply_sparse_duplicate_indices(gradient, variable)
            if variable.constraint is None:
                return update
            with control_dependencies([update]):
                return variable.assign(variable.constraint(variable.read_value()), read_value=False)

    # What a subclass defines.

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Makes the state that these variables need, if it is not there yet."""

    def _prepare(self) -> None:
        """Called once before the updates of a step."""

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_dense")

    def _resource_apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _resource_apply_dense")

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """The indices are distinct."""
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_sparse")

    def _resource_apply_sparse(self, grad: Tensor, var: Variable, indices: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _resource_apply_sparse")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        values, indices = ops.SumDuplicateRows.outputs(grad.values, grad.indices)
        return self._apply_sparse(IndexedSlices(values, indices, grad.dense_shape), var)

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, var: Variable, indices: Tensor) -> Any:
        values, distinct = ops.SumDuplicateRows.outputs(grad, indices)
        return self._resource_apply_sparse(values, var, distinct)

    def _finish(self, update_ops: list[Any], name_scope: str | None) -> Operation | None:
        return group([update for update in update_ops if update is not None], name=name_scope)

    # What a subclass calls.

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        slots = self._slots.setdefault(slot_name, {})
        if var.ref() not in slots:
            if callable(initializer) and not shape.is_fully_defined():
                initializer = initializer(array_ops.shape(var.initialized_value()), dtype=dtype)
            slots[var.ref()] = _make_slot(var, op_name, initializer, shape, dtype)
            for restore in self._awaited.slots if self._awaited else ():
                restore(var, slot_name, slots[var.ref()])
        return slots[var.ref()]

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        value = convert_to_tensor(val)
        return self._get_or_make_slot_with_initializer(var, value, value.shape, value.dtype, slot_name, op_name)

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        zeros, dtype = initializers.Zeros(), var.dtype.base_dtype
        return self._get_or_make_slot_with_initializer(var, zeros, var.shape, dtype, slot_name, op_name)

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Variable) -> Variable:
        key = name, colocate_with.graph
        if key not in self._non_slot_dict:
            is_resource = isinstance(colocate_with, ResourceVariable)
            self._non_slot_dict[key] = VariableV1(initial_value, False, name=name, use_resource=is_resource)  # type: ignore[call-arg]
            if self._awaited is not None:
                self._awaited.arrive(name, self._non_slot_dict[key])
        return self._non_slot_dict[key]

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Variable | None:
        return self._non_slot_dict.get((name, graph))

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param
