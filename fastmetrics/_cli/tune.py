"""`fastmetrics tune`."""

import argparse
from typing import Any

import numpy as np

from fastmetrics._api.one_shot import evaluate
from fastmetrics._api.thresholds import tune_thresholds
from fastmetrics._cli import summary
from fastmetrics._cli.job import Loader
from fastmetrics._cli.output import write_all
from fastmetrics._support.output import aligned


def run(arguments: argparse.Namespace) -> None:
    loader = Loader(arguments)
    loader.check_outputs(arguments.output)
    goal = {
        "metric": arguments.metric,
        "min_precision": arguments.min_precision,
        "min_support": arguments.min_support,
        "per_label": not arguments.common,
    }
    shown = [arguments.metric] if arguments.min_precision is None else ["precision", "recall"]
    with loader.placing_errors():
        (job,) = loader.load()
        options: dict[str, Any] = job.options | {
            "sample_weight": job.weights,
            "exclude": job.exclude,
        }
        thresholds = np.full(job.labels, tune_thresholds(job.truth, job.scores, **goal, **options))
        before, after = (
            evaluate(job.truth, job.scores, shown, threshold=threshold, **options)
            for threshold in (0.5, thresholds)
        )
    write_all({arguments.output: job.thresholds_file(thresholds, goal)})
    rows = [[name, f"{before[name]:.6f}", f"{after[name]:.6f}"] for name in shown]
    print(
        summary.paragraphs(
            "\n".join(aligned([["metric", "at 0.5", "tuned"], *rows])),
            "The tuned value is on the rows it was tuned on: expect less on others.",
        )
    )
