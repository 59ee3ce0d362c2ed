"""Run by two processes. Each asserts what it gets, and prints that it has finished."""

import pytest
import torch.distributed as dist
from torchmetrics import MetricCollection

import fastmetrics as fm
from fastmetrics.torch import Metrics
from tests.adapters.models import NAMES, Passing, batches_of, problem, quiet_trainer
from tests.support import assert_values

dist.init_process_group("gloo")
rank, (truth, scores) = dist.get_rank(), problem()
whole = fm.evaluate(truth, scores, NAMES)

for mine in [slice(0, 13), slice(13, None)][rank], [slice(0, 0), slice(None)][rank]:
    evaluator = fm.Evaluator(
        {**dict(zip(NAMES, NAMES, strict=True)), "tp": fm.count_metric(lambda *counts: counts[0])}
    )
    evaluator.update(truth[mine], scores[mine])
    before = evaluator.result()
    assert "one rank of 2" in before.notes[-1]
    for _ in range(2):
        report = evaluator.result(sync=True)
        assert_values({name: report[name] for name in NAMES}, whole)
        assert report.notes == whole.notes
    assert_values(evaluator.result(), before)
    assert evaluator.confusion(sync=True) == fm.confusion(truth, scores)
    assert (
        evaluator.tune_thresholds(sync=True).tolist() == fm.tune_thresholds(truth, scores).tolist()
    )

    collection = MetricCollection(
        {"all": Metrics(NAMES), "own": Metrics("f1", sync_on_compute=False)}
    )
    collection(scores[mine], truth[mine])
    for _ in range(2):
        values = {key: value.item() for key, value in collection.compute().items()}
        assert values.pop("own") == before["f1"]
        assert_values(values, whole)

with pytest.raises(ValueError, match="threshold differs"):
    fm.Evaluator(threshold=0.5 + rank / 10).result(sync=True)

mine = [slice(0, 13), slice(13, None)][rank]
own = fm.evaluate(truth[mine], scores[mine], ["f1"])["f1"]
only_first = dist.new_group([0])
metric = Metrics("f1", sync_on_compute=False)
metric.update(scores[mine], truth[mine])
metric.persistent(True)
for group, expected in (only_first, own), (None, whole["f1"]):
    metric.sync(process_group=group)
    assert metric.compute().item() == expected
if rank == 1:  # It would hang if it waited for the other rank.
    report = metric.evaluator.result(sync=only_first)
    assert report["f1"] == own
    assert "outside the process group" in report.notes[-1]
    outsider = Metrics("f1", process_group=only_first)
    outsider.update(scores[mine], truth[mine])
    assert outsider.compute().item() == own

loaded = Metrics("f1", sync_on_compute=False)
with metric.sync_context():
    loaded.load_state_dict(metric.state_dict())
    assert not metric.evaluator.result().notes
    with pytest.raises(ValueError, match="unsync"):
        metric.update(scores, truth)
assert loaded.compute().item() == whole["f1"]
assert metric.compute().item() == own

trainer = quiet_trainer(devices=2, strategy="ddp", use_distributed_sampler=False)
mine = [slice(0, 24), slice(24, None)][rank]
(logged,) = trainer.validate(Passing(), batches_of(truth[mine], scores[mine]), verbose=False)
assert_values({name: logged[f"val_{name}"] for name in NAMES}, whole, 1e-6)
assert logged["single"] == pytest.approx(whole["roc_auc"])
print("finished")
