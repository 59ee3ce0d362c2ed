"""The sums behind the probability metrics, on a GPU."""

import numpy as np

from fastmetrics._engine.device import DeviceClassRows, DeviceRows
from fastmetrics._engine.totals import LabelSums, Sums, Totals
from fastmetrics._families.probability.kernels import CALIBRATION_BINS, CLIP, LEAST_LOSS, MOST_LOSS
from fastmetrics._families.probability.sums import CALIBRATION, LOG_LOSS, PAC
from fastmetrics._support.types import MULTICLASS, Array, Tensor


def losses_on_device(rows: DeviceRows, wanted: frozenset[str]) -> Totals:
    of_task = _of_classes if rows.batch.task == MULTICLASS else _of_cells
    tables = of_task(rows, rows.scores.to(rows.real), wanted)
    return {
        name: Sums(table.astype(np.float64))
        if name == CALIBRATION
        else LabelSums(table.astype(np.float64), unbounded=int(name == LOG_LOSS))
        for name, table in tables.items()
    }


def _of_cells(rows: DeviceRows, scores: Tensor, wanted: frozenset[str]) -> dict[str, Array]:
    from_logits, true, tables = rows.batch.threshold.from_logits, rows.true, {}
    for name in wanted - {CALIBRATION}:
        if from_logits:
            against = (-scores).where(true, scores)
            losses = against.clamp(min=0) + (-against.abs()).exp().log1p()
        else:
            chances = scores.clamp(0, 1)
            losses = -chances.log().where(true, (-chances).log1p())
        if name == PAC or not from_logits:
            most_if_true, most_if_false = (losses.clamp(LEAST_LOSS, most) for most in MOST_LOSS)
            losses = most_if_true.where(true, most_if_false)
        tables[name] = rows.sum_by_label(losses, true, true.new_ones(1).expand(true.shape))
    if CALIBRATION in wanted:
        chances = scores.sigmoid() if from_logits else scores
        tables[CALIBRATION] = _by_bin(rows, true, chances, (chances - true.to(rows.real)) ** 2)
    return tables


def _of_classes(rows: DeviceRows, scores: Tensor, wanted: frozenset[str]) -> dict[str, Array]:
    assert isinstance(rows, DeviceClassRows)
    classes, chances, tables = rows.classes[:, None], scores, {}
    if from_logits := rows.batch.threshold.from_logits:
        top = scores.amax(dim=1, keepdim=True)
        at_top = scores == top
        gaps = (top - scores).masked_fill(at_top, 0)  # equal infinities have none
        chances = (-gaps).exp()
        others = chances.masked_fill(at_top, 0).sum(dim=1, keepdim=True)
        others += at_top.sum(dim=1, keepdim=True) - 1
        unclipped, chances = gaps.gather(1, classes) + others.log1p(), chances / (others + 1)
    everyone = rows.torch.ones_like(classes)
    for name in wanted - {CALIBRATION}:
        chosen = chances.gather(1, classes)
        if name == PAC:
            chosen = (chosen / chances.sum(dim=1, keepdim=True).clamp(min=CLIP)).nan_to_num(1.0)
        losses = (-chosen.clamp(min=0).log()).clamp(LEAST_LOSS, MOST_LOSS[0])
        losses = unclipped if from_logits and name != PAC else losses
        tables[name] = rows.sum_by(classes, scores.shape[1], losses, everyone)[[0, 1, 1]]
    if CALIBRATION in wanted:
        is_right = scores.argmax(dim=1, keepdim=True) == classes
        errors = ((chances - rows.true.to(rows.real)) ** 2).sum(dim=1, keepdim=True)
        tables[CALIBRATION] = _by_bin(rows, is_right, chances.amax(dim=1, keepdim=True), errors)
    return tables


def _by_bin(rows: DeviceRows, true: Tensor, chances: Tensor, errors: Tensor) -> Array:
    chances = chances.nan_to_num().clamp(0, 1)  # a cell that is left out may hold anything
    if rows.real is rows.torch.float64:
        bins = (chances * CALIBRATION_BINS).long().clamp(max=CALIBRATION_BINS - 1)
    else:  # the product would be rounded across an edge
        edges = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
        narrow = edges.astype(np.float32)
        narrow = np.where(narrow < edges, np.nextafter(narrow, np.float32(1)), narrow)
        bins = rows.torch.bucketize(chances.contiguous(), rows.tensor(narrow), right=True)
    everyone = true.new_ones(1).expand(true.shape)
    return rows.sum_by(bins, CALIBRATION_BINS, true, chances, errors, everyone)
