"""AutoGraph: Python's control flow on tensors.

When a function is converted, `source` finds its syntax tree, `statements` and `expressions` rewrite it so that each
branch and loop body is a function, and `liveness` works out which variables each of them must hand on.

When it runs, `branches` and `loops` either call those functions as Python would, or build them into the graph if a
tensor decides. `places` knows what they change, and `forms` which tensors carry those values.
"""
