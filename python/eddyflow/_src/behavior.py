"""The process-wide switches that tell TensorFlow 1's behaviour from TensorFlow 2's."""

#: Whether `shape[0]` is an int, and not a Dimension.
plain_shapes = True
#: Whether `==` compares elements, which leaves tensors unhashable.
tensor_equality = True
#: Whether `compat.v1.Variable` and `get_variable` make resource variables by default.
resource_variables = True
#: Whether a TensorArray in a graph may be written twice, and is never cleared.
control_flow_v2 = True
