"""Find the names of `sklearn.metrics` that the drop-in does not define, in scikit-learn itself.

The installed scikit-learn decides which names there are, so none can be out of date. It takes a
second to import, and so is left alone until such a name, or the list of them, is asked for.
"""

import importlib
import sys
from typing import Any

from fastmetrics._support.errors import require

_PACKAGE = "fastmetrics.sklearn"


def public_names() -> list[str]:
    """Return what `from sklearn.metrics import *` gives, or nothing without scikit-learn."""
    try:
        return list(importlib.import_module("sklearn.metrics").__all__)
    except ImportError:
        return []


def look_up(name: str) -> Any:
    """Return a public name of `sklearn.metrics`, or say that it needs scikit-learn."""
    if not name.startswith("_"):  # Tools probe modules for private names.
        metrics = require("sklearn.metrics", f"{_PACKAGE}.{name}")
        if hasattr(metrics, name):
            return getattr(metrics, name)
    raise AttributeError(f"module {_PACKAGE!r} has no attribute {name!r}")


def stand_aside(module: str) -> None:
    """Make a submodule that is being imported be scikit-learn's own of the same name."""
    name = module.rpartition(".")[2]
    sys.modules[module] = require(f"sklearn.metrics.{name}", module)
