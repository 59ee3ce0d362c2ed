"""Optional dependencies, imported by the feature that needs them."""

import importlib
from typing import Any


def require(module: str, feature: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        package = {"sklearn": "scikit-learn"}.get(package, package)
        raise ImportError(f"{feature} needs {package}: pip install {package}") from error
