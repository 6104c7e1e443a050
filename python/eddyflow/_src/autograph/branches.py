"""`if`, and the expressions that may skip a part, when a tensor decides."""

import contextlib
import dis
import operator
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow import _core
from eddyflow._src import array_ops, dtypes, math_ops
from eddyflow._src.autograph.forms import (
    UNDEFINED,
    Form,
    Mismatch,
    TensorItems,
    form_of,
    holds_tensor_items,
    symbolic_tensors,
)
from eddyflow._src.autograph.liveness import RESULT
from eddyflow._src.autograph.places import Place, State, is_in_reach
from eddyflow._src.graph import assigned, executing_eagerly
from eddyflow._src.operators import Operators
from eddyflow._src.raw import ops
from eddyflow._src.scopes import name_scope
from eddyflow._src.tensor import EagerTensor, SymbolicTensor, Tensor, convert_to_tensor

Arm = Callable[[], Any]
_SIDES = "in the `if` branch", "in the `else` branch"


def is_symbolic(value: Any) -> bool:
    """Whether it is a tensor or variable whose value is not known while tracing."""
    return isinstance(value, SymbolicTensor) or (
        isinstance(value, Operators) and not isinstance(value, EagerTensor) and not executing_eagerly()
    )


def truth(value: Any) -> Any:
    """A Python bool, or a symbolic scalar of dtype bool."""
    if value is True or value is False:
        return value
    if holds_tensor_items(value):
        return TensorItems.of(value).size > 0
    if not is_symbolic(value):
        return bool(value)
    tensor = convert_to_tensor(value)
    if tensor._dims != ():
        if any(size not in (1, None) for size in tensor._dims or ()):
            raise ValueError(
                f"A condition must be a scalar, but this one has shape {tensor.shape}. Use tf.reduce_all or "
                "tf.reduce_any, or tf.where to choose element by element."
            )
        tensor = ops.Reshape(tensor, [])
    if tensor.dtype.is_bool:
        return tensor
    return ops.NotEqual(tensor, b"" if tensor.dtype is dtypes.string else 0)


def mark_escaping(error: BaseException) -> None:
    """Notes that a `raise` statement left code that a tensor guards."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_own = frame.f_globals.get("__name__", "").startswith("eddyflow.")
    if not is_own and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS":
        vars(error)["_is_guarded_by_a_tensor"] = True


def caught() -> None:
    """Starts each `except`, which would otherwise be taken whatever the tensor turns out to be."""
    if getattr(sys.exc_info()[1], "_is_guarded_by_a_tensor", False):
        raise NotImplementedError(
            "An exception that is raised under a tensor's `if` or in its loop cannot be caught outside it, since all "
            "branches are traced. Use a flag, `break` or `return`."
        )


class _Merge:
    """One value that the arms hand on. An arm that need not give it has UNDEFINED."""

    def __init__(self, label: str, values: Sequence[Any], wanted: Sequence[bool]) -> None:
        self.values = list(values)
        if all(wanted):
            self.form: Form = form_of(values[0]).widened(values[1], label)
            return
        given, other = (0, 1) if wanted[0] else (1, 0)
        self.form = form_of(values[given])
        if not is_in_reach(values[given]):
            self.form = self.form.carrying(False)
        # What the other arm has anyway costs less than a stand-in.
        with contextlib.suppress(Mismatch):
            if self.form.shapes() and self.form.widened(values[other], label) is self.form:
                return
        self.values[other] = UNDEFINED


def _merge_place(state: State, place: Place, changes: Sequence[dict[Any, Any]], live: Sequence[set[str]]) -> Any:
    """A merge, or None to leave the place as it was."""
    values = [changed.get(place.identity, place.before) for changed in changes]
    needed = [state.is_needed(place, names) for names in live]
    if place.root == RESULT:
        # It has a value wherever a `return` has been reached, which a `finally` cannot tell.
        needed = [need and value is not UNDEFINED for need, value in zip(needed, values, strict=True)]
    wanted = [
        need or (value is not UNDEFINED and state.is_wanted(place, names))
        for need, value, names in zip(needed, values, live, strict=True)
    ]
    if not any(wanted):
        return None
    try:
        return _Merge(place.label, values, wanted)
    except Mismatch as mismatch:
        if all(needed):
            if place.root == RESULT and "is None" in (mismatch.first, mismatch.second):
                mismatch.fix = "If one branch returns a tensor, the other must also have a return of one."
            raise mismatch.error(*_SIDES) from None
    # Only one arm's value is certain to be read, if any.
    last = 1 if place.identity in changes[1] else 0
    return _Merge(place.label, values, needed if any(needed) else [last == 0, last == 1])


def build_branch(
    predicate: Tensor, arms: Sequence[Arm], state: State | None = None, live: Sequence[set[str]] = (set(), set())
) -> Any:
    """Builds both arms, and gives the value that they return. `live` has the variables that each must hand on."""
    state = state or State()
    graph = predicate.graph if executing_eagerly() else _core.current_graph()
    assert graph is not None
    outside = graph._region
    regions: list[_core.Region] = []
    results: list[Any] = []
    changes: list[dict[Any, Any]] = []
    merges: list[tuple[Place | None, _Merge]] = []

    def trace(arm: Arm) -> list[Tensor]:
        regions.append(graph._region)
        try:
            with state.recording():
                results.append(arm())
        except BaseException as error:
            mark_escaping(error)
            raise
        finally:
            changes.append(state.take())
        return []

    def flows(arm: int) -> list[Tensor]:
        return [flow for _, merge in merges for flow in merge.form.flows(merge.values[arm])]

    def trace_last() -> list[Tensor]:
        """What an arm returns depends on the other, so the first is finished only now."""
        trace(arms[1])
        with assigned(graph, "_region", outside):
            try:
                merges.append((None, _Merge("the expression", results, [True, True])))
            except Mismatch as mismatch:
                raise mismatch.error("on one side", "on the other") from None
            for place in state.places.values():
                is_changed = any(place.identity in changed for changed in changes)
                if is_changed and place.is_incidental and not is_in_reach(place.before):
                    place.set(changes[place.identity in changes[1]][place.identity])
                elif is_changed and (merge := _merge_place(state, place, changes, live)):
                    merges.append((place, merge))
        with assigned(graph, "_region", regions[0]):
            graph._set_results(flows(0))
        return flows(1)

    with name_scope(None, "cond", [predicate]):
        outputs = iter(_core.cond(predicate, lambda: trace(arms[0]), trace_last, lambda index: f"result {index}"))
    values = [(place, merge.form.build(outputs)) for place, merge in merges]
    for place, value in values:
        if place is not None:
            state.assign(place, value)
    return values[0][1]


def choose(condition: Any, then: Arm, otherwise: Arm) -> Any:
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    return build_branch(condition, (then, otherwise))


def _short_circuit(stops_at: bool, value: Any, rest: Sequence[Arm]) -> Any:
    for index, following in enumerate(rest):
        condition = truth(value)
        if condition is stops_at:
            break
        if condition is not (not stops_at):
            kept = stops_at if value is condition else value
            arms = [lambda: _short_circuit(stops_at, following(), rest[index + 1 :]), lambda: kept]  # noqa: B023
            merged = build_branch(condition, arms[::-1] if stops_at else arms)
            return convert_to_tensor(merged) if isinstance(merged, bool) else merged
        value = following()
    return value


def both(first: Any, *rest: Arm) -> Any:
    return _short_circuit(False, first, rest)


def either(first: Any, *rest: Arm) -> Any:
    return _short_circuit(True, first, rest)


def negation(value: Any) -> Any:
    if is_symbolic(value) and value.dtype.is_bool:
        return ops.LogicalNot(value)
    condition = truth(value)
    return not condition if isinstance(condition, bool) else ops.LogicalNot(condition)


def _contains(item: Any, items: Any) -> Any:
    if holds_tensor_items(items):
        items = TensorItems.of(items).stack()
    if is_symbolic(items) or (is_symbolic(item) and isinstance(items, Operators)):
        return math_ops.reduce_any(ops.Equal(items, item))
    if is_symbolic(item) and item._compares_elements() and isinstance(items, (list, tuple, set, frozenset, range)):
        if any(each is item for each in items):
            return True
        if (items and not symbolic_tensors(list(items))) or (
            item.shape.rank == 0 and items and isinstance(item, Tensor)
        ):
            return math_ops.reduce_any(array_ops.stack([truth(item == each) for each in items]))
    return item in items


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": _contains,
    "NotIn": lambda item, items: negation(_contains(item, items)),
}


def compare(left: Any, comparison: str, get_right: Arm, *rest: Any) -> Any:
    right = get_right()
    result = _COMPARISONS[comparison](left, right)
    return both(result, lambda: compare(right, *rest)) if rest else result


def require(condition: Tensor, message: Any) -> Any:
    """An op that fails with this message unless the condition holds."""
    return ops.Assert.effect(condition, message)


def holds(condition: Any, get_message: Arm) -> bool:
    """The test of an `assert`. If a tensor decides, the check is left to the graph."""
    if isinstance(condition, bool):
        return condition
    message = get_message()
    require(condition, message if isinstance(message, Operators) else str(message or "Assertion error"))
    return True
