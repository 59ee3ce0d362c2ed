"""`sklearn.metrics.pairwise` itself, which takes this module's place when it is imported."""

from typing import TYPE_CHECKING, Any

from fastmetrics.sklearn._others import stand_aside

if TYPE_CHECKING:
    from sklearn.metrics.pairwise import *  # noqa: F403

    # A checker that does not read scikit-learn, which has no types, accepts any name by this.
    def __getattr__(name: str) -> Any: ...


stand_aside(__name__)
