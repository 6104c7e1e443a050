"""The graph of one trace of a function."""

from __future__ import annotations

from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.errors import InvalidArgumentError
from eddyflow._src.graph import Graph
from eddyflow._src.tensor import EagerTensor, SymbolicTensor, Tensor, constant, convert_to_tensor


class FuncGraph(Graph):
    building_function = True

    def __init__(self, name: str, arguments: list[Tensor] | None, may_make_variables: bool) -> None:
        """`arguments` are the values of the inputs in the call that is being traced, if it has any."""
        super().__init__(_core.current_graph())
        self.name = name
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.structured_outputs: Any = None
        self.made_variables = False
        #: The symbolic tensors of the graphs around it that it uses.
        self._borrowed: list[SymbolicTensor] = []
        self._arguments = arguments
        self._may_make_variables = may_make_variables

    def _finish(self) -> None:
        """Lets go of all that only tracing needed."""
        self._arguments = None
        self._operations.clear()
        if self._outer is not None:
            self._borrowed = [tensor for tensor in self._foreign_tensors() if isinstance(tensor, SymbolicTensor)]
            # A gradient function that it keeps may yet use tensors of the graph around it.
            if not self._borrowed and not self._kept:
                self._detach()
                self._outer = None

    def _is_usable(self) -> bool:
        """Whether its ops can be built in the current graph."""
        graph = _core.current_graph()
        own = (tensor for tensor in self._borrowed if tensor.graph.building_function)
        return all(graph is not None and graph._reaches(tensor) for tensor in own)

    @property
    def external_captures(self) -> list[Tensor]:
        """The eager tensors that it uses, and the handles of its variables."""
        return [tensor for tensor in self._foreign_tensors() if isinstance(tensor, EagerTensor)]

    @property
    def variables(self) -> tuple[Any, ...]:
        owners = (vars(handle)["variable"]() for handle in self.external_captures if "variable" in vars(handle))
        return tuple(variable for variable in owners if variable is not None)

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def _admit_variable(self, initial_value: Any) -> Any:
        """Checks that a variable may be made now, and gives its initial value in a form that outlives the trace."""
        graph: Graph | None = self
        while isinstance(graph, FuncGraph):
            if not graph._may_make_variables:
                raise ValueError(
                    "tf.function only supports singleton tf.Variables created on the first call. Make sure the "
                    "tf.Variable is only created once, or created outside tf.function."
                )
            graph.made_variables = True
            graph = graph._outer
        if callable(initial_value) or not any(isinstance(leaf, SymbolicTensor) for leaf in nest.flatten(initial_value)):
            return initial_value
        tensor = _core.lift_to_root(convert_to_tensor(initial_value))
        if not tensor.graph.building_function:
            return tensor
        arguments = self._arguments if tensor.graph is self else None
        try:
            value = _core.evaluate_early(tensor.graph, tensor, self.inputs if arguments else [], arguments or [])
        except InvalidArgumentError as error:
            raise ValueError(
                f"A variable's initial value could not be computed while its function was traced. {error}"
            ) from None
        return lambda: constant(value)


def inside_function() -> bool:
    graph = _core.current_graph()
    return graph is not None and graph.building_function
