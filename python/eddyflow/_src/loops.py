"""while_loop."""

from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.branches import as_predicate
from eddyflow._src.flows import assert_same_flows, flow_labels, from_flows, to_flow, to_flows, unwrap_single
from eddyflow._src.graph import executing_eagerly, uses_control_flow_v2
from eddyflow._src.raw import ops
from eddyflow._src.scopes import name_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import EagerTensor, Tensor, TensorSpec, constant, convert_to_tensor
from eddyflow._src.tensor_array import TensorArray

_LEAF_TYPES = frozenset({EagerTensor, TensorArray, int, float, bool})


def _converted(state: Any, like: Any) -> Any:
    """`state` with tensors for leaves. A Python number takes the dtype of what it replaces."""

    def convert(leaf: Any, old: Any) -> Any:
        if leaf is None or isinstance(leaf, (Tensor, TensorArray)):
            return leaf
        return to_flow(leaf, None if old is leaf else getattr(old, "dtype", None))

    return nest.map_structure(convert, state, like, check_types=False, expand_composites=True)


def _next_state(result: Any, state: Any) -> Any:
    """What the body returned, as a sequence like `state`."""
    if not isinstance(result, (list, tuple)) or (len(state) == 1 and len(result) != 1):
        result = [result]
    kinds = [*map(type, state)]
    if kinds == [*map(type, result)] and _LEAF_TYPES.issuperset(kinds):
        return result
    try:
        assert_same_flows(state, result, "loop_vars")
    except ValueError as error:
        raise ValueError(f"while_loop: the body must return the structure of `loop_vars`. {error}") from None
    return result


def _flow_invariants(leaf: Any, invariant: Any) -> list[TensorShape]:
    if isinstance(invariant, nest.Composite):
        return [spec.shape for spec in nest.flatten(invariant, expand_composites=True)]
    shape = invariant.shape if isinstance(invariant, TensorSpec) else invariant
    if isinstance(leaf, nest.Composite):
        shapes = leaf._invariants(shape)
        return [TensorShape(shapes[name]) for name in sorted(leaf._components())]
    return [] if leaf is None else [to_flow(leaf).shape if shape is None else TensorShape(shape)]


def build_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    state: Any,
    *,
    labels: list[str] | None = None,
    invariants: list[Any] | None = None,
    maximum_iterations: Any = None,
    swap_memory: bool = False,
) -> Any:
    """Builds a loop over the sequence `state` in the current graph, and gives the final state.

    `labels` and `invariants` have an entry for each leaf of `state`. An invariant of None keeps the leaf's shape.
    """
    state = _converted(state, state)
    leaves = nest.flatten(state)
    initial = to_flows(state)
    count = len(initial)
    given = zip(leaves, invariants or [None] * len(leaves), strict=True)
    shapes = [shape._sizes for leaf, invariant in given for shape in _flow_invariants(leaf, invariant)]
    if maximum_iterations is not None:
        limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
        if not limit.shape.is_compatible_with([]):
            raise ValueError(f"while_loop: `maximum_iterations` must be a scalar, but has shape {limit.shape}.")
        initial.append(constant(0, limit.dtype, name="iteration_counter"))
        shapes.append(())
    returned = state

    def test(flows: list[Tensor]) -> Tensor:
        going = as_predicate(cond(*from_flows(state, flows)))
        return going if maximum_iterations is None else ops.LogicalAnd(flows[count] < limit, going)

    def step(flows: list[Tensor]) -> list[Tensor]:
        nonlocal returned
        current = from_flows(state, flows)
        returned = _converted(_next_state(body(*current), current), current)
        return to_flows(returned) + [counter + 1 for counter in flows[count:]]

    names = flow_labels(state, labels or nest.paths(state, "loop_vars"))
    final = _core.while_loop(test, step, initial, shapes, names, bool(swap_memory))
    # TensorFlow 1 gives the kinds of sequence that the body returned, and TensorFlow 2 those that went in.
    return from_flows(state if uses_control_flow_v2() else returned, final)


def _run_eagerly(cond: Any, body: Any, state: Any, maximum_iterations: Any) -> tuple[Any, bool]:
    """The final state, and whether the body gave its one variable bare. Until then Python values stay what they are."""
    count, result = 0, state
    while (maximum_iterations is None or count < maximum_iterations) and cond(*state):
        result = body(*state)
        state = _next_state(result, state)
        count += 1
    return _converted(state, state), not isinstance(result, (list, tuple))


def _unwrapped(result: Any, is_limited: bool) -> Any:
    """What `compat.v1.while_loop` makes of a graph's final state. It follows TensorFlow case by case."""
    leaves = nest.flatten(result)
    if uses_control_flow_v2():
        return leaves[0] if len(leaves) == 1 else result
    return result[0] if len(result if is_limited else leaves) == 1 else result


def _leaf_invariants(loop_vars: Any, shape_invariants: Any) -> list[Any] | None:
    if shape_invariants is None:
        return None
    given = nest.flatten_up_to(loop_vars, shape_invariants if nest.is_nested(shape_invariants) else [shape_invariants])
    return [TensorShape(None) if shape is None else shape for shape in given]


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
        if executing_eagerly():
            result, is_bare = _run_eagerly(cond, body, loop_vars, maximum_iterations)
            if not return_same_structure and (is_bare or maximum_iterations is not None):
                result = unwrap_single(result)
        else:
            invariants = _leaf_invariants(loop_vars, shape_invariants)
            result = build_loop(
                cond,
                body,
                loop_vars,
                invariants=invariants,
                maximum_iterations=maximum_iterations,
                swap_memory=swap_memory,
            )
            if not return_same_structure:
                result = _unwrapped(result, maximum_iterations is not None)
        if not back_prop:
            result = from_flows(result, [ops.StopGradient(flow) for flow in to_flows(result)])
    return result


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
    options = parallel_iterations, back_prop, swap_memory, name, maximum_iterations
    return while_loop_v1(cond, body, loop_vars, shape_invariants, *options, return_same_structure=True)
