"""The implementation. Its public names are listed in `eddyflow._api.names`."""

# These two introduce their classes to the extension, before any op can run.
from eddyflow._src import errors as errors
from eddyflow._src import tensor as tensor
