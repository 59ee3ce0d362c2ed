"""Draw the README's pictures: `python -m bench.charts`."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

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


def draw_speed() -> None:
    """From the published table, so that the two cannot differ."""
    table = (DOCS / "performance.md").read_text(encoding="utf-8")
    table = re.sub(r"[`*]", "", table)
    (row,) = re.findall(r"^\| Main, f1_metric \| (.*?) \|", table, re.MULTILINE)
    time, in_r, *peers = (figure.rsplit(" ", 1) for figure in row.split(", "))
    ours = float(time[0])
    times = {"only reading the input": ours / float(in_r[0]), "fastmetrics": ours}
    slower = {name: ours * float(ratio.rstrip("×").replace(",", "")) for name, ratio in peers}
    times |= dict(sorted(slower.items(), key=lambda peer: peer[1]))

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    colors = ["tab:blue" if name == "fastmetrics" else "silver" for name in times]
    bars = axes.barh(list(times), list(times.values()), color=colors)
    axes.bar_label(bars, [f"{float(f'{time:.2g}'):,.0f} ms" for time in times.values()], padding=4)
    axes.set(title="Normalized F1 of 100,000 × 1,000 scores, on 2 cores", xticks=[])
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=90)


if __name__ == "__main__":
    draw_speed()
    draw_report()
