"""Reports that have only their values at first, for the many slices of one call.

The values come from arrays over all the slices. Notes, columns by label and the reading take
Python for each slice, and most are never read, so they are made on the first use of any.
"""

from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex

from fastmetrics._api.report import Report


class DeferredReport(Report):
    """The values of the slice at a position. It becomes a plain `Report` when more is read.

    `make` returns the whole report of the slice at a position.
    """

    def __init__(self, values: dict[str, float], make: Callable[[int], Report], position: int):
        self._values = values
        self._pending = (make, position)

    def _complete(self) -> None:
        pending = vars(self).get("_pending")
        if pending is None:  # Another thread was first.
            return
        make, position = pending
        vars(self).update(vars(make(position)) | vars(self))
        self.__class__ = Report  # type: ignore[assignment]
        vars(self).pop("_pending", None)

    def __getattr__(self, name: str) -> Any:
        DeferredReport._complete(self)
        return object.__getattribute__(self, name)

    @property
    def _thresholds(self) -> Mapping[str, Any]:  # type: ignore[override]
        """The thresholds, for which `Report` has a default that would hide their lack."""
        DeferredReport._complete(self)
        return self._thresholds

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle and copy as a plain report, which holds nothing of the other slices."""
        DeferredReport._complete(self)
        return self.__reduce_ex__(protocol)
