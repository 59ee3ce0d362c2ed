"""Where the names in pickles from the first release are now."""

import importlib
import sys
from types import ModuleType
from typing import Any

_COUNTS, _RANKING = "_families.counts", "_families.ranking"
_MOVED = {
    **{
        f"_{name}": f"_api.{name}"
        for name in ("curves", "evaluator", "intervals", "report", "scorer")
    },
    "_catalog": f"{_COUNTS}.metrics",
    "_statistics": "_engine",
    "_statistics.confusion": f"{_COUNTS}.confusion",
    "_statistics.counts": f"{_COUNTS}.formulas",
    "_statistics.outlines": f"{_RANKING}.outlines",
    "_statistics.parts": "_engine.totals",
    "_statistics.ranks": f"{_RANKING}.formulas",
    "_statistics.scores": f"{_RANKING}.metrics",
    "_statistics.state": "_engine.state",
}
_RENAMED = {"Cells": "Counts", "Statistics": "State"}


def _apply_to_counts(formula: Any, settings: Any, state: Any, zero_division: float) -> Any:
    """Gave a report's column."""
    counts = importlib.import_module(f"fastmetrics.{_COUNTS}.views").all_counts(state)
    return formula(counts, *settings, zero_division)


class _OldModule(ModuleType):
    _apply_to_counts = staticmethod(_apply_to_counts)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        new = _MOVED[self.__name__.removeprefix("fastmetrics.")]
        return getattr(importlib.import_module(f"fastmetrics.{new}"), _RENAMED.get(name, name))


def keep_old_modules() -> None:
    sys.modules.update({f"fastmetrics.{old}": _OldModule(f"fastmetrics.{old}") for old in _MOVED})
