"""Moves the process between TensorFlow 1's behaviour and TensorFlow 2's."""

from eddyflow._src import behavior, graph


def _set_v2(on: bool) -> None:
    behavior.plain_shapes = behavior.tensor_equality = behavior.resource_variables = behavior.control_flow_v2 = on
    graph.set_eager_by_default(on)


def enable_v2_behavior() -> None:
    _set_v2(True)


def disable_v2_behavior() -> None:
    _set_v2(False)


def enable_eager_execution(config: object = None) -> None:
    graph.set_eager_by_default(True)


def disable_eager_execution() -> None:
    graph.set_eager_by_default(False)


def enable_resource_variables() -> None:
    behavior.resource_variables = True


def disable_resource_variables() -> None:
    behavior.resource_variables = False


def enable_control_flow_v2() -> None:
    behavior.control_flow_v2 = True


def disable_control_flow_v2() -> None:
    behavior.control_flow_v2 = False


def control_flow_v2_enabled() -> bool:
    return graph.uses_control_flow_v2()
