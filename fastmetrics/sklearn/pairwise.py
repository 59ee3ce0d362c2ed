"""`sklearn.metrics.pairwise` itself, which takes this module's place when it is imported."""

from typing import TYPE_CHECKING

from fastmetrics.sklearn._others import stand_aside

if TYPE_CHECKING:
    from sklearn.metrics.pairwise import *  # noqa: F403

stand_aside(__name__)
