"""`--label-groups`, and the head, torso and tail of `--train`."""

from dataclasses import replace

import numpy as np

from fastmetrics._api.extreme import times_true
from fastmetrics._api.label_kinds import reports_by_kind
from fastmetrics._api.report import Report
from fastmetrics._cli.job import Job, Loader
from fastmetrics._cli.uncertainty import batch_of
from fastmetrics._engine.metric import Metrics
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

_THIRDS = ("head", "torso", "tail")


def score_label_groups(
    loader: Loader, spec: str | None, job: Job, names: Metrics, zero_division: float
) -> dict[str, Report]:
    if spec == "none" or not (spec or (job.train and job.labels > 1)):
        return {}
    batch = batch_of(job)
    if spec:
        kinds = loader.label_kinds(spec, job, batch.labels)
        if batch.labels is None:  # class ids
            batch = batch_of(replace(job, options=job.options | {"num_classes": len(kinds)}))
        return reports_by_kind(batch, kinds, names, zero_division)
    assert job.train is not None
    kinds = _thirds(job.in_label_order(times_true(job.train)[0]))
    return {
        _THIRDS[kind]: report
        for kind, report in reports_by_kind(batch, kinds, names, zero_division).items()
    }


def _thirds(counts: Array) -> Array:
    """Each label's third of the true cells, commonest first. Equally common ones stay together."""
    values, places, labels = np.unique(-counts, return_inverse=True, return_counts=True)
    before = offsets(-values * labels)
    return np.minimum(3 * before[:-1] // max(1, before[-1]), 2)[places]
