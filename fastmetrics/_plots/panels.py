"""Each function draws on one pair of axes, and stays legible for any number of labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastmetrics._families.probability.metrics import ece
from fastmetrics._families.ranking.outlines import Outlines
from fastmetrics._support.arrays import divide
from fastmetrics._support.output import printable
from fastmetrics._support.types import Array

_NAMED, _MOST_DOTS = 8, 5000
_UNIT = (-0.03, 1.03)
BLUE, RED, GREY = "#2a6fb0", "#c8402f", "#8a8a8a"


def as_text(name: str, longest: int = 24) -> str:
    """Short, and never typeset as mathematics."""
    name = printable(name)
    if len(name) > longest:
        name = name[: longest // 2 - 1] + "…" + name[-longest // 2 :]
    return name.replace("$", r"\$")


def tidy(axes: Any, title: str, across: str, up: str) -> None:
    axes.set(title=title, xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")


def support(
    family: str, values: Array, support: Array, name_of: Callable[[int], str], axes: Any
) -> None:
    labels = np.flatnonzero((support > 0) & ~np.isnan(values))
    sizes, shown = support[labels].astype(np.float64), values[labels]
    hidden = f" ({len(values) - len(labels):,} more have none)" * (len(labels) < len(values))
    tidy(axes, f"{family} of {len(labels):,} labels", "support: true rows" + hidden, family)
    axes.set_ylim(-0.05, 1.08)
    if not len(labels):
        return
    if wide := sizes.max() > 20 * sizes.min():
        axes.set_xscale("log")
    if len(labels) > _MOST_DOTS:
        scale = "log" if wide else "linear"
        axes.hexbin(sizes, shown, gridsize=40, xscale=scale, bins="log", cmap="Blues", mincnt=1)
    else:
        area = float(np.clip(2000 / len(labels), 6, 45))
        axes.scatter(sizes, shown, area, BLUE, alpha=1 if len(labels) < 100 else 0.35, linewidths=0)
    if len(labels) >= 100:
        groups = np.array_split(np.argsort(sizes, kind="stable"), 12)
        trend = [np.median(sizes[group]) for group in groups], [shown[g].mean() for g in groups]
        axes.plot(*trend, color=RED, label="mean of labels with like support")
        axes.legend(loc="best", fontsize="small")
        return
    axes.margins(x=0.15)
    across = np.log(sizes) if wide else sizes
    across = (across - across.min()) / (np.ptp(across) or 1)
    taken: list[int] = []
    for at in np.argsort(shown, kind="stable").tolist():  # worst first, and none over another
        apart = all(
            abs(across[at] - across[o]) > 0.3 or abs(shown[at] - shown[o]) > 0.04 for o in taken
        )
        if apart and len(taken) < _NAMED:
            taken.append(at)
            place = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
            axes.annotate(
                as_text(name_of(labels[at])), (sizes[at], shown[at]), fontsize="small", **place
            )


def curves(
    kind: str, outlines: Outlines, areas: Array, name_of: Callable[[int], str], axes: Any
) -> None:
    if is_roc := kind == "roc":
        tidy(axes, "ROC", "false positive rate", "true positive rate")
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    else:
        tidy(axes, "Precision and recall", "recall", "precision")
    axes.set(xlim=_UNIT, ylim=_UNIT)
    lines = sorted(outlines, key=areas.__getitem__, reverse=True)
    few = len(lines) <= _NAMED
    colours = {lines[-1]: RED, lines[len(lines) // 2]: "black", lines[0]: BLUE}
    if few:
        colours = {line: f"C{number}" for number, line in enumerate(sorted(lines))}
    handles, texts = [], []
    for line in lines:
        fp, tp = outlines[line]
        if is_roc:
            points = np.append(0, fp / fp[-1]), np.append(0, tp / tp[-1])
        else:
            rises = np.diff(tp, prepend=0) > 0
            precision = tp[rises] / (tp + fp)[rises]
            points = np.append(0, tp[rises] / tp[-1]), np.append(precision[0], precision)
        faint = {"color": GREY, "alpha": 0.3, "linewidth": 0.7, "zorder": 1}
        style = {"color": colours[line]} if line in colours else faint
        (drawn,) = axes.plot(*points, drawstyle="default" if is_roc else "steps-pre", **style)
        if line in colours:
            handles.append(drawn)
            texts.append(f"{as_text(name_of(line))}  {areas[line]:.3f}")
    title = "AUC" if is_roc else "average precision"
    if not few:
        title += f", {len(lines)} of {len(areas):,} labels" * (len(lines) < len(areas))
    place = "lower right" if is_roc else "best"
    axes.legend(handles, texts, title=title, loc=place, fontsize="small", title_fontsize="small")


def calibration(table: Array, of_top_score: bool, axes: Any) -> None:
    true, stated, _, weight = table[:, table[3] > 0]
    across = "top probability" if of_top_score else "probability"
    tidy(
        axes,
        f"Calibration (ece {ece(table).value:.3f})",
        across,
        "share that is right" if of_top_score else "share that is true",
    )
    axes.set(xlim=_UNIT, ylim=_UNIT)
    bins = table.shape[1]
    centres, shares = (np.arange(bins) + 0.5) / bins, table[3] / table[3].sum()
    axes.bar(centres, shares, 0.94 / bins, color="#d9d9d9", label="share of all scores")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    axes.plot(stated / weight, true / weight, "o-", color=BLUE, markersize=4, label="observed")
    axes.legend(loc="best", fontsize="small")


def confusion(table: Array, names: Sequence[str], classes: int, axes: Any) -> None:
    shares = np.nan_to_num(divide(table, table.sum(axis=1, keepdims=True)))
    which = f": the {len(names) - 1} of {classes:,} with most errors" * (classes > len(names))
    counts_fit = len(names) <= 10 and table.max() < 1e5 and not (table % 1).any()
    written = table if counts_fit else np.round(100 * shares)
    across = "predicted" if counts_fit else "predicted, in % of the true class"
    axes.set(title="Confusion" + which, xlabel=across, ylabel="true")
    # The square root brings out the small shares, which are the errors.
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    texts, size = list(map(as_text, names)), "small" if len(names) <= 10 else "x-small"
    turned = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
    crowded = len(texts) * max(map(len, texts)) > 45
    axes.set_xticks(range(len(texts)), texts, fontsize=size, **(turned if crowded else {}))
    axes.set_yticks(range(len(texts)), texts, fontsize=size)
    style = {"ha": "center", "va": "center", "fontsize": "small" if len(names) <= 10 else 5.5}
    for cell in zip(*np.nonzero(written), strict=True):
        colour = "white" if shares[cell] > 0.35 else "black"
        axes.text(*cell[::-1], f"{written[cell]:,.0f}", color=colour, **style)
