"""Loops, branches, and ordering."""

from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.graph import Operation, executing_eagerly, uses_control_flow_v2
from eddyflow._src.raw import ops
from eddyflow._src.scopes import control_dependencies, graph_of, name_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, TensorSpec, constant, convert_to_tensor
from eddyflow._src.tensor_array import TensorArray


def to_flow(value: Any, dtype_hint: Any = None) -> Tensor:
    """The one tensor that carries a value through a loop, a branch or a function."""
    if isinstance(value, TensorArray):
        return value.flow
    if isinstance(value, Operation):
        with control_dependencies([value]):
            return constant(True)
    return convert_to_tensor(value, dtype_hint=dtype_hint)


def from_flows(structure: Any, flows: list[Tensor]) -> Any:
    """`structure`, with these tensors in place of all its leaves but None."""
    remaining = iter(flows)

    def rebuild(leaf: Any) -> Any:
        if leaf is None:
            return None
        return leaf._with_flow(next(remaining)) if isinstance(leaf, TensorArray) else next(remaining)

    return nest.map_structure(rebuild, structure)


def no_op(name: str | None = None) -> Operation | None:
    return None if executing_eagerly() else ops.NoOp.effect(name=name)


def group(*inputs: Any, name: str | None = None) -> Operation | None:
    with name_scope(name, "group_deps", inputs) as scope, control_dependencies(nest.flatten(inputs)):
        return no_op(scope)


def _unwrap_single(value: Any) -> Any:
    return value[0] if isinstance(value, (list, tuple)) and len(value) == 1 else value


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """`true_fn()` if `pred` holds, or else `false_fn()`. In a graph, both are built and one is run."""
    return _cond(pred, true_fn, false_fn, True, name)


def cond_v1(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    return _cond(pred, true_fn or fn1, false_fn or fn2, strict, name)


def _cond(pred: Any, true_fn: Any, false_fn: Any, strict: bool, name: str | None) -> Any:
    if not callable(true_fn) or not callable(false_fn):
        raise TypeError("cond: `true_fn` and `false_fn` must be callable. Write `lambda: x`, and not `x`.")
    if graph_of(pred) is None:
        result = true_fn() if pred else false_fn()
        return result if strict else _unwrap_single(result)
    if isinstance(pred, bool) and not uses_control_flow_v2():
        raise TypeError("pred must not be a Python bool")

    results: list[Any] = []

    def build(branch: Callable[[], Any]) -> list[Tensor]:
        result = branch() if strict else _unwrap_single(branch())
        if result is None and not uses_control_flow_v2():
            raise ValueError("cond: each branch must return a value. Return tf.no_op() from one that has none.")
        results.append(result)
        first = results[0]
        try:
            nest.assert_same_structure(first, result, check_types=False)
            if [leaf is None for leaf in nest.flatten(first)] != [leaf is None for leaf in nest.flatten(result)]:
                raise ValueError("One has None where the other has a value.")
        except ValueError as error:
            raise (TypeError if uses_control_flow_v2() else ValueError)(
                f"cond: true_fn and false_fn must return the same structure. {error}"
            ) from None
        return [to_flow(leaf) for leaf in nest.flatten(result) if leaf is not None]

    with name_scope(name, "cond", [pred]):
        flows = _core.cond(convert_to_tensor(pred), lambda: build(true_fn), lambda: build(false_fn))
    return from_flows(results[0], flows)


def _as_state(result: Any, loop_vars: Any) -> Any:
    """What the body returned, as a sequence like `loop_vars`."""
    if not isinstance(result, (list, tuple)) or (len(loop_vars) == 1 and len(result) != 1):
        result = [result]
    try:
        nest.assert_same_structure(loop_vars, result, check_types=False)
    except ValueError as error:
        raise ValueError(f"while_loop: the body must return the structure of `loop_vars`. {error}") from None
    return result


def _converted(state: Any, like: Any) -> Any:
    def convert(leaf: Any, old: Any) -> Any:
        return (
            leaf
            if isinstance(leaf, TensorArray)
            else to_flow(leaf, getattr(old, "dtype", None) if old is not leaf else None)
        )

    return nest.map_structure(convert, state, like, check_types=False)


def _run_eagerly(cond: Any, body: Any, state: Any, maximum_iterations: Any) -> Any:
    count = 0
    while (maximum_iterations is None or count < maximum_iterations) and cond(*state):
        state = _converted(_as_state(body(*state), state), state)
        count += 1
    return state


def _invariants(state: Any, shape_invariants: Any) -> list[Any]:
    if shape_invariants is None:
        return [to_flow(leaf)._dims for leaf in nest.flatten(state)]
    given = nest.flatten_up_to(state, shape_invariants if nest.is_nested(shape_invariants) else [shape_invariants])
    return [TensorShape(shape.shape if isinstance(shape, TensorSpec) else shape)._sizes for shape in given]


def _build_loop(cond: Any, body: Any, state: Any, shape_invariants: Any, maximum_iterations: Any) -> tuple[Any, Any]:
    """The final state, in the structure that the body returned and in that of `state`."""
    initial = [to_flow(leaf) for leaf in nest.flatten(state)]
    count = len(initial)
    invariants = _invariants(state, shape_invariants)
    labels = nest.paths(state, "loop_vars")
    if maximum_iterations is not None:
        limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
        initial.append(constant(0, limit.dtype, name="iteration_counter"))
        invariants.append(())
    returned = state

    def test(flows: list[Tensor]) -> Tensor:
        going = convert_to_tensor(cond(*from_flows(state, flows[:count])))
        if going.ndim and going.shape.num_elements() == 1 and uses_control_flow_v2():
            going = ops.Reshape(going, [])
        return going if maximum_iterations is None else ops.LogicalAnd(flows[count] < limit, going)

    def step(flows: list[Tensor]) -> list[Tensor]:
        nonlocal returned
        current = from_flows(state, flows[:count])
        returned = _converted(_as_state(body(*current), state), current)
        return [to_flow(leaf) for leaf in nest.flatten(returned)] + [counter + 1 for counter in flows[count:]]

    final = _core.while_loop(test, step, initial, invariants, labels)[:count]
    return from_flows(returned, final), from_flows(state, final)


def while_loop_v1(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Repeats `body` while `cond` holds. Iterations behave as if run one by one, whatever `parallel_iterations` is."""
    if not callable(cond) or not callable(body):
        raise TypeError("while_loop: `cond` and `body` must be callable.")
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise ValueError("while_loop: `loop_vars` must be a list or tuple of one or more values.")
    if parallel_iterations < 1:
        raise TypeError("while_loop: `parallel_iterations` must be a positive integer.")
    with name_scope(name, "while", loop_vars):
        state = _converted(loop_vars, loop_vars)
        if executing_eagerly():
            result = _run_eagerly(cond, body, state, maximum_iterations)
        else:
            result = _build_loop(cond, body, state, shape_invariants, maximum_iterations)[uses_control_flow_v2()]
        if not back_prop:
            result = from_flows(result, [ops.StopGradient(to_flow(leaf)) for leaf in nest.flatten(result)])
    return result if return_same_structure else _unwrap_single(result)


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Repeats `body` while `cond` holds, and returns the loop variables."""
    return while_loop_v1(
        cond,
        body,
        loop_vars,
        shape_invariants,
        parallel_iterations,
        back_prop,
        swap_memory,
        name,
        maximum_iterations,
        True,
    )
