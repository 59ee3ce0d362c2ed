"""Draw the README's pictures: `python -m bench.charts`."""

from pathlib import Path

import numpy as np

import fastmetrics as fm

DOCS = Path(__file__).parents[1] / "docs"


def draw_report(rows: int = 20_000, labels: int = 3_000) -> None:
    random = np.random.default_rng(0)
    shares = 0.3 / np.arange(1, labels + 1) ** 0.7
    spread = random.uniform(1.2, 3, labels)
    logits = random.normal(np.log(shares / (1 - shares)) - spread**2 / 4, spread, (rows, labels))
    truth = random.logistic(size=logits.shape) < logits
    scores = 1 / (1 + np.exp(-1.3 * logits - 0.6))
    names = [f"label {label}" for label in range(labels)]
    figure = fm.evaluate(truth, scores, label_names=names).plot(truth, scores)
    figure.savefig(DOCS / "report.png", dpi=80)


if __name__ == "__main__":
    draw_report()
