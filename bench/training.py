"""The time that a Lightning validation epoch spends on its metrics."""

import logging
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import best_seconds

_BATCHES, _ROWS = 200, 256
_COUNTS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1Score"}
_SETS = {
    "four count metrics and AUC": _COUNTS | {"roc_auc": "AUROC"},
    "five count metrics": _COUNTS | {"specificity": "Specificity"},
}


def _epoch(metrics: Any, batches: list[data.Pair]) -> tuple[float, dict[str, float]]:
    import lightning
    import torch

    spent = []

    class Scoring(lightning.LightningModule):
        def validation_step(self, batch: data.Pair) -> None:
            start = time.perf_counter()
            metrics.update(batch[1], batch[0])
            spent.append(time.perf_counter() - start)

        def on_validation_epoch_end(self) -> None:
            start = time.perf_counter()
            self.log_dict(metrics.compute())
            metrics.reset()
            spent.append(time.perf_counter() - start)

    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.ERROR)
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    loader = torch.utils.data.DataLoader(batches, batch_size=None)
    (values,) = trainer.validate(Scoring(), loader, verbose=False)
    return sum(spent), values


def _updates(scorer: Any, batches: list[data.Pair]) -> None:
    for batch in batches:
        scorer.update(*batch)
    scorer.reset()


def rows() -> Iterator[tuple[str, str, str]]:
    if not find_spec("lightning"):
        yield "every case", "skipped: needs lightning", ""
        return
    import torch
    import torchmetrics

    from fastmetrics.torch import Metrics

    truth, scores = (
        torch.from_numpy(side[: _BATCHES * _ROWS]).split(_ROWS) for side in data.main()
    )
    batches, options = (
        list(zip(truth, scores, strict=True)),
        {"task": "multilabel", "num_labels": data.LABELS, "average": "macro"},
    )
    for name, kinds in _SETS.items():
        theirs = {key: getattr(torchmetrics, kind)(**options) for key, kind in kinds.items()}
        contenders = Metrics(list(kinds)), torchmetrics.MetricCollection(theirs)
        ours, peer = zip(
            *([_epoch(metrics, batches) for metrics in contenders] for _ in range(3)), strict=True
        )
        np.testing.assert_allclose(
            *([epochs[0][1][key] for key in kinds] for epochs in (ours, peer)), 1e-4
        )
        best, peers_best = (min(seconds for seconds, _ in epochs) for epochs in (ours, peer))
        yield (
            f"200 batches of 256 × 1,000, {name}",
            f"{best * 1e3:,.0f} ms, **torchmetrics {peers_best / best:.0f}×**",
            "10×",
        )
        seconds = best_seconds(
            {
                "adapter": partial(_updates, contenders[0], [batch[::-1] for batch in batches]),
                "bare": partial(_updates, fm.Evaluator(list(kinds)), batches),
            }
        )
        yield (
            "their updates alone",
            f"{seconds['adapter'] * 1e3:,.0f} ms, {seconds['adapter'] / seconds['bare']:.2f} of "
            "the time of an `Evaluator`",
            "1.3",
        )
