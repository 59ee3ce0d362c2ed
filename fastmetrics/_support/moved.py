"""Where the names in the pickles of earlier releases are now.

A pickle names each class and function by its module. For a module that is gone, a stand-in forwards
each such name to its present home. A module that is still there must keep the names that were
pickled from it. `tests/test_released.py` opens pickles of every release.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_COUNTS = "_families.counts"
_RANKING = "_families.ranking"

# By a module that is gone: the module that has its names, unless `_RENAMED` says otherwise.
_MOVED = {
    "_catalog": "_api.released",
    "_curves": "_api.curves",
    "_engine.state": "_api.released",
    "_evaluator": "_api.evaluator",
    f"{_COUNTS}.custom": f"{_COUNTS}.metrics",
    f"{_COUNTS}.pairs": f"{_COUNTS}.by_class",
    f"{_RANKING}.groups": f"{_RANKING}.statistic",
    f"{_RANKING}.outlines": f"{_RANKING}.formulas",
    "_inputs.csr": "_inputs.rows",
    "_intervals": "_api.intervals",
    "_report": "_api.report",
    "_scorer": "_api.scorer",
    "_statistics": "_engine",
    "_statistics.confusion": f"{_COUNTS}.confusion",
    "_statistics.counts": f"{_COUNTS}.formulas",
    "_statistics.outlines": f"{_RANKING}.formulas",
    "_statistics.parts": "_engine.totals",
    "_statistics.ranks": f"{_RANKING}.formulas",
    "_statistics.scores": f"{_RANKING}.metrics",
    "_statistics.state": "_api.released",
}
# By an old module and name: the present module and name.
_RENAMED = {
    "_catalog._apply_to_counts": "_api.released.apply_to_counts",
    "_engine.state.Layout": "_api.released.PickledLayout",
    "_engine.state.State": "_api.released.PickledState",
    f"{_RANKING}.groups._outlines": f"{_RANKING}.slices.outlines_of_group",
    "_statistics.counts.Cells": f"{_COUNTS}.formulas.Counts",
    "_statistics.state.Layout": "_api.released.PickledLayout",
    "_statistics.state.Statistics": "_api.released.PickledState",
}


class _OldModule(ModuleType):
    """A module that is gone. It imports nothing until one of its names is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        old_module = self.__name__.removeprefix("fastmetrics.")
        path = _RENAMED.get(f"{old_module}.{name}", f"{_MOVED[old_module]}.{name}")
        module, _, new_name = path.rpartition(".")
        return getattr(importlib.import_module(f"fastmetrics.{module}"), new_name)


def keep_old_modules() -> None:
    """Put a stand-in for each module that is gone where `pickle` will find it."""
    for old_module in _MOVED:
        name = f"fastmetrics.{old_module}"
        sys.modules[name] = _OldModule(name)
