"""`fastmetrics score`."""

import argparse
import json
import math
import sys

import numpy as np

from fastmetrics._catalog import parse_metrics
from fastmetrics._files.arrays import read_array
from fastmetrics._inputs.batch import read_sides
from fastmetrics._inputs.options import parse_options
from fastmetrics._one_shot import measure_for, whole_batch
from fastmetrics._scoring import make_report
from fastmetrics._types import MULTILABEL


def run(arguments: argparse.Namespace) -> None:
    names = parse_metrics(arguments.metrics)
    options = parse_options(task=arguments.task, threshold=arguments.threshold)
    paths = (arguments.truth, arguments.scores)
    truth, scores = read_sides(read_array(paths[0]), read_array(paths[1]), paths)
    state = measure_for(whole_batch(truth, scores, None, options), names)
    report = make_report(state, names, 0.0, options)
    support = report.per_label.get("support", ())
    if not arguments.task and report.task == MULTILABEL and np.sum(support) == truth.rows:
        print(
            "fastmetrics: scored as multilabel. If the truth is one-hot, pass --task multiclass.",
            file=sys.stderr,
        )
    if arguments.json:
        values = {name: None if math.isnan(value) else value for name, value in report.items()}
        shape = {
            "task": report.task,
            "rows": truth.rows,
            "labels": state.layout.labels or len(support),
        }
        print(json.dumps({"metrics": values, **shape, "undefined": dict(report.undefined)}))
    else:
        print(report)
