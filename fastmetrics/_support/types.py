"""The type aliases that the whole package shares, and the values that its literal types allow."""

from typing import Any, Literal, TypeAlias, get_args

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Anything in docs/inputs.md. Naming the optional libraries' types would mean importing them.
Data: TypeAlias = Any
# A tensor of PyTorch, which is optional too.
Tensor: TypeAlias = Any

Task: TypeAlias = Literal["binary", "multiclass", "multilabel", "regression", "tagging"]
NanPolicy: TypeAlias = Literal["raise", "omit"]
Average: TypeAlias = Literal["macro", "micro", "weighted"]

TASKS: tuple[Task, ...] = get_args(Task)
BINARY, MULTICLASS, MULTILABEL, REGRESSION, TAGGING = TASKS
CLASSIFICATION_TASKS = (BINARY, MULTICLASS, MULTILABEL)
AVERAGES: tuple[Average, ...] = get_args(Average)
