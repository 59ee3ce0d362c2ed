"""`sklearn.metrics.cluster` itself, which takes this module's place when it is imported."""

from typing import TYPE_CHECKING

from fastmetrics.sklearn._others import stand_aside

if TYPE_CHECKING:
    from sklearn.metrics.cluster import *  # noqa: F403

stand_aside(__name__)
