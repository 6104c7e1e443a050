"""cond, case and switch_case."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, nest
from eddyflow._src.errors import either
from eddyflow._src.flows import assert_same_flows, flow_labels, from_flows, to_flows, unwrap_single
from eddyflow._src.graph import uses_control_flow_v2
from eddyflow._src.raw import ops
from eddyflow._src.scopes import control_dependencies, graph_of, name_scope
from eddyflow._src.sparse import IndexedSlices
from eddyflow._src.tensor import Tensor, convert_to_tensor
from eddyflow._src.tensor_array import TensorArray

Branch = Callable[[], Any]


class _Arms:
    """Builds the branches of one choice, and holds each to what the first returned."""

    def __init__(self, caller: str, labels: list[str] | None = None) -> None:
        self._caller = caller
        self._labels = labels
        self._results: list[Any] = []
        #: The positions of the IndexedSlices whose indices are int64 in some branch.
        self._wide: set[int] = set()

    def build(self, branch: Branch) -> list[Tensor]:
        result = branch()
        if result is None and not uses_control_flow_v2():
            raise ValueError(f"{self._caller}: each branch must return a value. Return tf.no_op() if it has none.")
        self._results.append(result)
        try:
            assert_same_flows(self._results[0], result, "result")
        except ValueError as error:
            raise (TypeError if uses_control_flow_v2() else ValueError)(
                f"{self._caller}: the branches must return the same structure. {error}"
            ) from None
        return to_flows([self._widened(position, leaf) for position, leaf in enumerate(nest.flatten(result))])

    def _widened(self, position: int, leaf: Any) -> Any:
        if not isinstance(leaf, IndexedSlices):
            return leaf
        if convert_to_tensor(leaf.indices).dtype.base_dtype is dtypes.int64:
            self._wide.add(position)
        return _with_indices(leaf, dtypes.int64)

    def label(self, index: int) -> str:
        first = self._results[0]
        return flow_labels(first, self._labels or nest.paths(first, "result"))[index]

    def result(self, flows: list[Tensor]) -> Any:
        result = from_flows(self._results[0], flows)
        leaves = [
            _with_indices(leaf, dtypes.int32) if isinstance(leaf, IndexedSlices) and at not in self._wide else leaf
            for at, leaf in enumerate(nest.flatten(result))
        ]
        for other in self._results[1:]:
            for leaf, alternative in zip(leaves, nest.flatten(other), strict=True):
                if isinstance(leaf, TensorArray):
                    leaf._may_also_be(alternative)
        return nest.pack_sequence_as(result, leaves)


def _with_indices(slices: IndexedSlices, dtype: dtypes.DType) -> IndexedSlices:
    shape = None if slices.dense_shape is None else ops.Cast(slices.dense_shape, DstT=dtype)
    return IndexedSlices(slices.values, ops.Cast(slices.indices, DstT=dtype), shape)


def as_predicate(value: Any) -> Tensor:
    """TensorFlow 2 takes one element of any rank."""
    pred = convert_to_tensor(value)
    return ops.Reshape(pred, []) if pred.ndim and pred.shape.num_elements() == 1 and uses_control_flow_v2() else pred


def build_cond(pred: Any, true_fn: Branch, false_fn: Branch, *, labels: list[str] | None = None) -> Any:
    """Builds both branches in the current graph. `labels` are what errors call the leaves of their results."""
    arms = _Arms("cond", labels)
    then, otherwise = (functools.partial(arms.build, branch) for branch in (true_fn, false_fn))
    return arms.result(_core.cond(as_predicate(pred), then, otherwise, arms.label))


def _checked(caller: str, branches: Sequence[Any], strict: bool) -> list[Branch]:
    for branch in branches:
        if not callable(branch):
            raise TypeError(f"{caller}: a branch must be callable, but is {branch!r}. Write `lambda: x`, and not `x`.")
    return [branch if strict else functools.partial(lambda fn: unwrap_single(fn()), branch) for branch in branches]


def cond_v1(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    branches = either("true_fn", true_fn, "fn1", fn1, TypeError), either("false_fn", false_fn, "fn2", fn2, TypeError)
    then, otherwise = _checked("cond", branches, strict)
    if graph_of(pred) is None:
        return then() if pred else otherwise()
    if isinstance(pred, bool) and not uses_control_flow_v2():
        raise TypeError("pred must not be a Python bool")
    with name_scope(name, "cond", [pred]):
        return build_cond(pred, then, otherwise)


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """`true_fn()` if `pred` holds, or else `false_fn()`. In a graph, both are built and one is run."""
    return cond_v1(pred, true_fn, false_fn, True, name)


def _choose(caller: str, index: Any, branches: list[Branch]) -> Any:
    """Runs the branch at `index`, or the last one if there is none there."""
    if graph_of(index) is None:
        return branches[position if 0 <= (position := int(index)) < len(branches) else -1]()
    arms = _Arms(caller)
    return arms.result(
        _core.switch_case(index, [functools.partial(arms.build, branch) for branch in branches], arms.label)
    )


def _pairs(caller: str, argument: str, given: Any) -> list[Any]:
    if not isinstance(given, (list, tuple, Mapping)):
        raise TypeError(f"{caller}: `{argument}` must be a list, tuple or dict, but is {given!r}.")
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"{caller}: each entry of `{argument}` must be a 2-tuple, but one is {pair!r}.")
    return pairs


def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, strict: bool = False, name: str = "case"
) -> Any:
    """Runs the function of the first predicate that holds, or else `default`. Without one, that is an error."""
    pairs = _pairs("case", "pred_fn_pairs", pred_fn_pairs)
    if isinstance(pred_fn_pairs, Mapping) and not isinstance(pred_fn_pairs, OrderedDict):
        # As in TensorFlow, a plain dict goes by its predicates' names.
        pairs.sort(key=lambda pair: getattr(pair[0], "name", ""))
    branches = _checked("case", [fn for _, fn in pairs] + ([] if default is None else [default]), strict)
    if not branches:
        raise ValueError("case: there must be a pair, or a default.")
    with name_scope(name, "case", pairs):
        if not pairs:
            return branches[0]()
        index = ops.CaseIndex(*[pred for pred, _ in pairs], exclusive=exclusive, has_default=default is not None)
        # One branch needs no index, but its condition must still hold.
        with control_dependencies([index] if len(branches) == 1 else []):
            return _choose("case", index, branches)


def switch_case(branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case") -> Any:
    """Runs the function at `branch_index`. For any other index it runs `default`, or without one, the last."""
    if not isinstance(branch_index, Tensor) or not branch_index.dtype.is_integer:
        raise TypeError(f"switch_case: `branch_index` must be an integer Tensor, but is {branch_index!r}.")
    if not branch_fns:
        raise ValueError("switch_case: Must provide at least one item in `branch_fns`.")
    if isinstance(branch_fns, (list, tuple)) and all(map(callable, branch_fns)):
        branch_fns = list(enumerate(branch_fns))
    pairs = _pairs("switch_case", "branch_fns", branch_fns)
    keys = [key for key, _ in pairs]
    if not all(isinstance(key, int) for key in keys):
        raise TypeError(f"switch_case: each key must be a Python `int`, but they are {keys}.")
    if sorted(keys) != list(range(len(keys))):
        raise ValueError(f"switch_case: the keys must form a contiguous range from 0, each once, but are {keys}.")
    functions = [fn for _, fn in sorted(pairs)] + ([] if default is None else [default])
    with name_scope(name, "case", [branch_index]):
        return _choose("switch_case", branch_index, _checked("switch_case", functions, strict=True))
