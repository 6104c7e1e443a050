"""TensorFlow 1's optimizers. Each makes its slots, and hands them to the engine's op for its step."""

import functools
from typing import Any, ClassVar

from eddyflow._src import array_ops
from eddyflow._src.graph import Operation, outermost_graph
from eddyflow._src.math_ops import cast
from eddyflow._src.optimizer import Optimizer
from eddyflow._src.raw import ops
from eddyflow._src.scopes import control_dependencies
from eddyflow._src.sparse import IndexedSlices
from eddyflow._src.tensor import Tensor, convert_to_tensor
from eddyflow._src.variables import Variable


def _filled(value: float, shape: Any, dtype: Any) -> Tensor:
    return array_ops.fill(shape, convert_to_tensor(value, dtype))


class _Builtin(Optimizer):
    """Its attributes have TensorFlow's names, since subclasses read them."""

    #: The attributes that hold numbers, tensors or callables. Each step has them as tensors, under `_suffix`.
    _settings: ClassVar[tuple[str, ...]]
    _suffix = "_tensor"

    def _step(self, var: Variable, *gradient: Tensor) -> Any:
        """`gradient` is a dense one, or rows and their distinct indices."""
        raise NotImplementedError

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._step(var, grad)

    _resource_apply_dense = _apply_dense

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._step(var, grad.values, grad.indices)

    def _resource_apply_sparse(self, grad: Tensor, var: Variable, indices: Tensor) -> Any:
        return self._step(var, grad, indices)

    def _prepare(self) -> None:
        for name in self._settings:
            value = self._call_if_callable(getattr(self, name))
            setattr(self, name + self._suffix, convert_to_tensor(value, name=name[1:]))

    def _settings_for(self, var: Variable) -> list[Tensor]:
        return [cast(getattr(self, name + self._suffix), var.dtype.base_dtype) for name in self._settings]

    def _make_slots(self, var_list: list[Variable], **starts: float) -> None:
        for var in var_list:
            for name in [name for name in starts if self.get_slot(var, name) is None]:
                fill = functools.partial(_filled, starts[name])
                self._get_or_make_slot_with_initializer(var, fill, var.shape, var.dtype.base_dtype, name, self._name)

    def _apply(self, op: str, var: Variable, slots: str, *inputs: Any, is_sparse: bool = False, **attrs: Any) -> Any:
        name = "SparseApply" + op if is_sparse else "Apply" + op
        handles = [self._slots[slot][var.ref()]._handle for slot in slots.split()]
        return var._update(
            getattr(ops, name), getattr(ops, "Resource" + name), *handles, *inputs, read_value=False, **attrs
        )


class GradientDescentOptimizer(_Builtin):
    _settings = ("_learning_rate",)

    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _step(self, var: Variable, *gradient: Tensor) -> Any:
        (rate,) = self._settings_for(var)
        if len(gradient) == 1:
            return self._apply("GradientDescent", var, "", rate, *gradient)
        return var._update(ops.ScatterSub, ops.ResourceScatterSub, gradient[1], rate * gradient[0], read_value=False)

    # Subtracting adds up the rows of one index by itself.
    _apply_sparse_duplicate_indices = _Builtin._apply_sparse
    _resource_apply_sparse_duplicate_indices = _Builtin._resource_apply_sparse


class MomentumOptimizer(_Builtin):
    _settings = ("_learning_rate", "_momentum")

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum, self._use_nesterov = learning_rate, momentum, use_nesterov

    def _create_slots(self, var_list: list[Variable]) -> None:
        self._make_slots(var_list, momentum=0)

    def _step(self, var: Variable, *gradient: Tensor) -> Any:
        rate, momentum = self._settings_for(var)
        options: dict[str, Any] = {"is_sparse": len(gradient) > 1, "use_nesterov": bool(self._use_nesterov)}
        return self._apply("Momentum", var, "momentum", rate, *gradient, momentum, **options)


class AdagradOptimizer(_Builtin):
    _settings = ("_learning_rate",)

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(f"`initial_accumulator_value` must be positive, but is {initial_accumulator_value}")
        super().__init__(use_locking, name)
        self._learning_rate, self._initial_accumulator_value = learning_rate, initial_accumulator_value

    def _create_slots(self, var_list: list[Variable]) -> None:
        self._make_slots(var_list, accumulator=self._initial_accumulator_value)

    def _step(self, var: Variable, *gradient: Tensor) -> Any:
        inputs = *self._settings_for(var), *gradient
        return self._apply("Adagrad", var, "accumulator", *inputs, is_sparse=len(gradient) > 1)


class AdadeltaOptimizer(_Builtin):
    _settings = ("_lr", "_rho", "_epsilon")
    _suffix = "_t"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._rho, self._epsilon = learning_rate, rho, epsilon

    def _create_slots(self, var_list: list[Variable]) -> None:
        self._make_slots(var_list, accum=0, accum_update=0)

    def _step(self, var: Variable, *gradient: Tensor) -> Any:
        inputs = *self._settings_for(var), *gradient
        return self._apply("Adadelta", var, "accum accum_update", *inputs, is_sparse=len(gradient) > 1)


class RMSPropOptimizer(_Builtin):
    _settings = ("_learning_rate", "_decay", "_momentum", "_epsilon")

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._decay, self._momentum, self._epsilon = learning_rate, decay, momentum, epsilon
        self._centered = centered

    def _create_slots(self, var_list: list[Variable]) -> None:
        self._make_slots(var_list, rms=1, **({"mg": 0} if self._centered else {}), momentum=0)

    def _step(self, var: Variable, *gradient: Tensor) -> Any:
        op, slots = ("CenteredRMSProp", "mg rms momentum") if self._centered else ("RMSProp", "rms momentum")
        return self._apply(op, var, slots, *self._settings_for(var), *gradient, is_sparse=len(gradient) > 1)


class AdamOptimizer(_Builtin):
    """Every row moves in every step, also where a sparse gradient has none."""

    _settings = ("_lr", "_beta1", "_beta2", "_epsilon")
    _suffix = "_t"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _create_slots(self, var_list: list[Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        self._create_non_slot_variable(self._beta1, "beta1_power", first)
        self._create_non_slot_variable(self._beta2, "beta2_power", first)
        self._make_slots(var_list, m=0, v=0)

    def _get_beta_accumulators(self) -> list[Variable]:
        return [self._non_slot_dict[name, outermost_graph()] for name in ("beta1_power", "beta2_power")]

    def _step(self, var: Variable, *gradient: Tensor) -> Any:
        dense = gradient[0] if len(gradient) == 1 else ops.GatherAdd(ops.ZerosLike(var), gradient[1], 0, gradient[0])
        powers = [cast(power.value(), var.dtype.base_dtype) for power in self._get_beta_accumulators()]
        return self._apply("Adam", var, "m v", *powers, *self._settings_for(var), dense)

    def _finish(self, update_ops: list[Any], name_scope: str | None) -> Operation | None:
        betas = vars(self)["_beta1_t"], vars(self)["_beta2_t"]
        with control_dependencies(update_ops):
            decays = [
                power.assign(power * beta, read_value=False)
                for power, beta in zip(self._get_beta_accumulators(), betas, strict=True)
            ]
        return super()._finish(update_ops + decays, name_scope)
