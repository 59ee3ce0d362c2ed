"""Type aliases shared by the whole package."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Anything in docs/inputs.md. Naming the optional libraries' types would mean importing them.
Data: TypeAlias = Any

BINARY, MULTICLASS, MULTILABEL = TASKS = ("binary", "multiclass", "multilabel")
