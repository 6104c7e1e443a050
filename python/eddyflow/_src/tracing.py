"""Runs a Python function once on placeholders, and calls the graph that this gives."""

from __future__ import annotations

import functools
import inspect
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, nest
from eddyflow._src.autograph.forms import TensorItems, holds_tensor_items
from eddyflow._src.flows import from_flows, to_flow
from eddyflow._src.func_graph import FuncGraph
from eddyflow._src.graph import Operation, assigned, executing_eagerly, using
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.sparse import SparseTensor, SparseTensorSpec
from eddyflow._src.tensor import (
    EagerTensor,
    Tensor,
    TensorSpec,
    constant,
    convert_to_tensor,
    get_static_value,
    is_tensor,
)
from eddyflow._src.tensor_array import TensorArraySpec
from eddyflow._src.trace_keys import is_held_weakly, spec_of

_SPECS = (TensorSpec, TensorArraySpec, nest.Composite)
#: How many shapes of arguments are remembered as fitting a trace.
MAX_REMEMBERED_SHAPES = 1024
_serials = itertools.count(1)


class _Weak(weakref.ref[Any]):
    """An argument that the trace must not keep alive."""


def _held(leaf: Any) -> Any:
    if inspect.ismethod(leaf) and is_held_weakly(leaf.__self__):
        return weakref.WeakMethod(leaf)
    return _Weak(leaf) if not isinstance(leaf, _SPECS) and is_held_weakly(leaf) else leaf


def _given(leaf: Any) -> Any:
    return leaf() if isinstance(leaf, (_Weak, weakref.WeakMethod)) else leaf


def _packer(structure: Any) -> Callable[[Iterator[Tensor]], Any]:
    """`from_flows` for one structure, with all its decisions made."""
    if isinstance(structure, Tensor):
        return next
    if holds_tensor_items(structure):
        return lambda flows: _unpacked(from_flows(structure, flows))
    if isinstance(structure, Mapping):
        by_key = [(key, _packer(structure[key])) for key in sorted(structure)]
        order = dict.fromkeys(structure)
        return lambda flows: nest.sequence_like(structure, order | {key: pack(flows) for key, pack in by_key})
    if nest.is_nested(structure):
        packers = [_packer(member) for member in structure]
        return lambda flows: nest.sequence_like(structure, [pack(flows) for pack in packers])
    return functools.partial(from_flows, structure)


def _unpacked(items: list[Any]) -> list[Any]:
    """A list that grew under a tensor's control has plain items again once the function has run."""
    if not executing_eagerly():
        return items
    runs = (
        map(item.read, range(get_static_value(item.size))) if isinstance(item, TensorItems) else [item]
        for item in items
    )
    return [item for run in runs for item in run]


def _type_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"Dict[{', '.join(f'[{key!r}, {_type_text(member)}]' for key, member in value.items())}]"
    if nest.is_nested(value):
        return f"{type(value).__name__.title()}[{', '.join(map(_type_text, value))}]"
    spec = spec_of(_given(value))
    return repr(spec) if isinstance(spec, _SPECS) or is_tensor(spec) else f"Literal[{spec!r}]"


#: The traces that have run since `tf.summary.trace_on`, in order.
called: dict[ConcreteFunction, None] | None = None


class ConcreteFunction:
    """One trace of a function. `arguments` has a spec for each tensor, and `values` those tensors if they exist."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        arguments: inspect.BoundArguments,
        values: list[Tensor] | None,
        may_make_variables: bool,
    ) -> None:
        concrete = values if values is not None and all(isinstance(value, EagerTensor) for value in values) else None
        self._graph = graph = FuncGraph(name, concrete, may_make_variables)
        self.name = f"__inference_{name}_{next(_serials)}".encode()
        self._signature = arguments.signature
        self._specs = {key: nest.map_structure(_held, value) for key, value in arguments.arguments.items()}
        self.inputs: list[Tensor] = []
        with using(graph):
            call = inspect.BoundArguments(self._signature, self._each_argument(self._inputs, arguments.arguments))
            with assigned(graph, "inputs", self.inputs):
                result = function(*call.args, **call.kwargs)
            result = nest.map_structure(lambda leaf: None if isinstance(leaf, Operation) else leaf, result)
            leaves = nest.flatten(result, expand_composites=True)
            self.outputs = [ops.Identity(self._result(leaf)) for leaf in leaves if leaf is not None]
        graph._finish()
        self.structured_outputs = from_flows(result, self.outputs)
        self._pack = _packer(self.structured_outputs)
        self._trace = _core.Trace(graph, self.inputs, self.outputs)
        plain = [spec for spec in self._specs.values() if isinstance(spec, TensorSpec)]
        is_positional = all(each.kind <= each.POSITIONAL_OR_KEYWORD for each in self._signature.parameters.values())
        #: The dtypes and shapes of arguments that have been seen to fit, if all the parameters are plain tensors.
        self._fitting: set[Any] | None = set() if is_positional and len(plain) == len(self._specs) else None

    def _each_argument(self, function: Callable[[str, Any], Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Applies a function to each argument and its name. Those under `**` have names of their own."""

        def apply(name: str, value: Any) -> Any:
            if self._signature.parameters[name].kind is not inspect.Parameter.VAR_KEYWORD:
                return function(name, value)
            return dict.fromkeys(value) | {key: function(key, value[key]) for key in sorted(value)}

        return {name: apply(name, value) for name, value in arguments.items()}

    def _inputs(self, name: str, specs: Any) -> Any:
        label = name if name.isascii() and name.isidentifier() else "input"

        def placeholder(spec: Any) -> Any:
            if isinstance(spec, TensorSpec):
                self.inputs.append(ops.Placeholder(dtype=spec.dtype, shape=spec.shape, name=spec.name or label))
                return self.inputs[-1]
            if isinstance(spec, TensorArraySpec):
                array = spec._placeholder(label)
                self.inputs.append(array.flow)
                return array
            if not isinstance(spec, nest.Composite):
                return spec
            value = spec._with_components(self._inputs(name, spec._components()))
            if isinstance(spec, SparseTensorSpec) and spec.shape.is_fully_defined():
                return SparseTensor(value.indices, value.values, constant(spec.shape.as_list(), dtypes.int64))
            return value

        return nest.map_structure(placeholder, specs)

    @staticmethod
    def _result(leaf: Any) -> Tensor:
        if inspect.isgenerator(leaf):
            raise NotImplementedError(
                "A tf.function cannot return generators. Return a list, or a TensorArray's stack."
            )
        try:
            return to_flow(leaf)
        except TypeError:
            raise TypeError(
                f"A tf.function must return tensors, or values that convert to them, and not a {type(leaf).__name__}."
            ) from None

    @functools.cached_property
    def graph(self) -> FuncGraph:
        """Tensors hold their graph. It holds them only once it is asked for, since a cycle delays their release."""
        graph = self._graph
        graph.inputs, graph.outputs, graph.structured_outputs = self.inputs, self.outputs, self.structured_outputs
        return graph

    @property
    def captured_inputs(self) -> list[Tensor]:
        return self._graph.external_captures

    @functools.cached_property
    def variables(self) -> Sequence[Any]:
        return self._graph.variables

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda leaf: getattr(leaf, "shape", TensorShape(None)), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda leaf: getattr(leaf, "dtype", None), self.structured_outputs)

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def named(name: str, specs: Any) -> Any:
            if isinstance(specs, Mapping):
                return nest.sequence_like(specs, {key: named(f"{name}_{key}", specs[key]) for key in specs})
            if nest.is_nested(specs):
                keys = getattr(specs, "_fields", range(len(specs)))
                members = [named(f"{name}_{key}", member) for key, member in zip(keys, specs, strict=True)]
                return nest.sequence_like(specs, members)
            is_spec = isinstance(specs, TensorSpec)
            return TensorSpec(specs.shape, specs.dtype, specs.name or name) if is_spec else _given(specs)

        bound = inspect.BoundArguments(self._signature, self._each_argument(named, self._specs))
        return bound.args, bound.kwargs

    def _parameters(self) -> list[tuple[str, Any, Any]]:
        """The name, kind and type of each argument."""
        kinds = inspect.Parameter
        rows: list[tuple[str, Any, Any]] = []
        for name, value in self._specs.items():
            kind = self._signature.parameters[name].kind
            if kind is kinds.VAR_KEYWORD:
                rows += [(key, kinds.KEYWORD_ONLY, member) for key, member in value.items()]
            elif kind is kinds.VAR_POSITIONAL:
                rows += [(f"{name}_{index}", kinds.POSITIONAL_ONLY, member) for index, member in enumerate(value)]
            else:
                rows.append((name, kind, value))
        return [(name, kind, _type_text(value)) for name, kind, value in rows]

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        result = _type_text(self.structured_outputs)
        if not verbose:
            return f"({', '.join(f'{name}: {text}' for name, _, text in self._parameters())}) -> {result}"
        parameters = [f"  {name} ({kind.name}): {text}" for name, kind, text in self._parameters()]
        captures = [f"  {id(tensor)}: {spec_of(tensor)!r}" for tensor in self.captured_inputs]
        sections = "Input Parameters:", *parameters, "Output Type:", f"  {result}", "Captures:"
        return "\n".join([*sections, *(captures or ["  None"])])

    def __str__(self) -> str:
        return f"ConcreteFunction {self.pretty_printed_signature()}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature(verbose=False)} at 0x{id(self):X}>"

    def _run(self, values: Sequence[Tensor]) -> Any:
        if called is not None and _core.current_graph() is None:
            called[self] = None
        results = self._trace(values)
        if not results and (graph := _core.current_graph()) is not None and not graph.building_function:
            # A session needs something to run, and the call's op was the last to be finished.
            return graph._operation(graph._nodes()[-1])
        return self._pack(iter(results))

    def _tensors_of(self, given: Mapping[str, Any]) -> list[Tensor]:
        """The tensors of a call by name. Arguments that were Python values in the trace may be left out."""
        values = []
        for name, specs in self._specs.items():
            leaves = nest.flatten(specs)
            if name not in given:
                if any(isinstance(leaf, _SPECS) for leaf in leaves):
                    raise TypeError(f"The argument `{name}` is missing.")
                continue
            try:
                parts = nest.flatten_up_to(specs, given[name])
            except ValueError as error:
                raise TypeError(f"The argument `{name}` must have the structure that was traced. {error}") from None
            for spec, value in zip(leaves, parts, strict=True):
                values += _fitted(name, _given(spec), value)
        return values

    def _flat_tensors(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor] | None:
        """The tensors of a call that gives one for each input, in order or by the input's name."""
        rest = [tensor._node.name for tensor in self.inputs[len(args) :]]
        values = [*args, *(kwargs.get(name) for name in rest)]
        if len(args) + len(kwargs) != len(self.inputs) or not all(map(is_tensor, values)):
            return None
        pairs = zip(self.inputs, values, strict=True)
        return [_fitted(tensor._node.name, spec_of(tensor), value)[0] for tensor, value in pairs]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        key = None
        if self._fitting is not None and not kwargs:
            key = tuple([(arg._dtype_code, arg._dims) if type(arg) is EagerTensor else None for arg in args])
            if key in self._fitting:
                return self._run(args)
        try:
            tensors = self._tensors_of(self._signature.bind_partial(*args, **kwargs).arguments)
        except TypeError:
            if (flat := self._flat_tensors(args, kwargs)) is None:
                raise
            return self._run(flat)
        if key is not None and None not in key and self._fitting is not None:
            if len(self._fitting) >= MAX_REMEMBERED_SHAPES:
                self._fitting.clear()
            self._fitting.add(key)
        return self._run(tensors)


def _fitted(name: str, spec: Any, value: Any) -> list[Tensor]:
    """The tensors of an argument's leaf, which must be like the one that was traced."""
    if not isinstance(spec, _SPECS):
        if value is not spec and not (type(value) is type(spec) and (value == spec) is True):
            raise TypeError(f"The argument `{name}` was traced as {spec!r}, and cannot be {value!r}.")
        return []
    if isinstance(spec, TensorSpec):
        value = convert_to_tensor(value, None if is_tensor(value) else spec.dtype)
    elif not hasattr(spec, "is_compatible_with") and type(value) is type(spec):
        pairs = zip(*(nest.flatten(each._components()) for each in (spec, value)), strict=True)
        return [tensor for part in pairs for tensor in _fitted(name, *part)]
    if not hasattr(spec, "is_compatible_with") or not spec.is_compatible_with(value):
        raise TypeError(f"The argument `{name}` must fit {spec!r}, but is {spec_of(value)!r}.")
    return [to_flow(leaf) for leaf in nest.flatten(value, expand_composites=True)]
