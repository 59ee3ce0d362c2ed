"""Notice models that are scored over different labels.

Each model is scored as `evaluate` scores it alone. So one that predicts a label which is never true
has that label in its averages, and its rivals do not. The user is warned of this, but only if some
metric depends on which labels there are.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fastmetrics._api.study_caveats import in_slices, listed
from fastmetrics._engine.metric import Metric, Metrics, split_suffix
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import usual_name
from fastmetrics._families.counts.statistic import Counting
from fastmetrics._families.counts.views import COUNTS, seen_classes
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import Caveat
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.findings import LARGE_IDS
from fastmetrics._inputs.forms import BY_POSITION
from fastmetrics._inputs.target import ClassTarget
from fastmetrics._support.errors import Message, say

# A label that is never true or predicted has no weight in these averages.
_POOLED_AVERAGES = ("micro", "weighted", "samples")
_OF_TRUE_NEGATIVES = ("specificity", "npv")
_MOST_SENTENCES = 3
_REMEDY = say(
    "Each model is scored over its own labels, as it would be alone. To make them the same, pass ",
    Message("labels=", "--labels"),
    ".",
)


class Covered(NamedTuple):
    """Holds the ids of the labels that a model was scored over, and their names if those count."""

    ids: Sequence[int]
    names: Sequence[str] | None


def follows_labels(metrics: Metrics, batch: Batch) -> bool:
    """Return whether some value would change if the model had a further label, never true."""
    if batch.space.chosen is not None or batch.queries is not None:
        return False
    if isinstance(batch.target, ClassTarget):
        return any(map(_averages_counts, metrics.values()))
    is_one_label = batch.space.width == 1 and not batch.space.follows_rows
    return not is_one_label and any(map(_reads_every_label, metrics.values()))


def _averages_counts(metric: Metric) -> bool:
    """Return whether a metric is a plain mean over labels of a ratio of their counts."""
    _, average = split_suffix(str(metric.identity))
    if isinstance(metric.identity, dict):
        average = metric.identity.get("average")
    is_counted = bool(metric.plan.offering(Counting))
    return is_counted and metric.per_label is not None and average not in _POOLED_AVERAGES


def _reads_every_label(metric: Metric) -> bool:
    """Return whether a metric of 0/1 cells changes with a label that has only true negatives."""
    stem, average = split_suffix(usual_name(str(metric.identity)))
    if not metric.plan.offering(Counting):
        skips_the_label = metric.per_label is not None and average not in ("micro", "samples")
        return Fact.READS_EVERY_LABEL in metric.plan.facts and not skips_the_label
    if stem in _OF_TRUE_NEGATIVES:
        return average != "weighted"
    return average not in _POOLED_AVERAGES and stem != "subset_accuracy"


def covered_labels(state: FinishedState) -> Covered:
    """Return the labels that the averages of a state cover, where the caller has not chosen any."""
    space = state.space
    ids: Sequence[int] = range((space.width or 1) - space.spare)
    names = space.names
    if isinstance(state.target, ClassTarget) and COUNTS in state:
        ids = space.averaged_classes(seen_classes(state)).tolist()
        names = names and tuple(names[id_] for id_ in ids)

    forms = state.findings.forms
    if names and any(LARGE_IDS in form.details for form in forms):
        return Covered([int(name) for name in names], None)
    if any(form.matching == BY_POSITION for form in forms):
        return Covered(ids, None)  # Each model may have headings of its own.
    return Covered(ids, names)


def caveats_of_labels(
    of_models: Mapping[str, Sequence[Covered]],
    name_slices: Callable[[Sequence[int]], list[str]] | None,
) -> list[Caveat]:
    """Return a doubt that names the labels which only some models have, if there are any.

    `of_models` has each model's labels in each slice. `name_slices` gives the names of the slices
    at some positions, and is None if all the rows are one slice.
    """
    if len(of_models) < 2 or not all(of_models.values()):
        return []
    # By the models that have them: the labels, and the positions of the slices where they do.
    labels: dict[tuple[str, ...], dict[str, None]] = {}
    positions: dict[tuple[str, ...], dict[int, None]] = {}
    for position, of_slice in enumerate(zip(*of_models.values(), strict=True)):
        for label, owners in _unshared(dict(zip(of_models, of_slice, strict=True))).items():
            labels.setdefault(owners, {})[f"{label!r:.40}"] = None
            positions.setdefault(owners, {})[position] = None
    if not labels:
        return []

    sentences = []
    for owners in list(labels)[:_MOST_SENTENCES]:
        subject = f"Only one of the models, {owners[0]}, is"
        if len(owners) > 1:
            subject = f"Only some of the models ({listed(owners)}) are"
        noun = "label" if len(labels[owners]) == 1 else "labels"
        where = "" if name_slices is None else in_slices(list(positions[owners]), name_slices)
        sentences.append(f"{subject} scored over the {noun} {listed(labels[owners])}{where}. ")
    if len(labels) > _MOST_SENTENCES:
        sentences.append("Other labels differ too. ")
    return [Caveat("unshared_labels", say(*sentences, _REMEDY))]


def _unshared(of_models: Mapping[str, Covered]) -> dict[int | str, tuple[str, ...]]:
    """Return each label that only some of the models have, with those models."""
    first, *others = of_models.values()
    if all(covered == first for covered in others):
        return {}
    are_named = all(covered.names is not None for covered in of_models.values())
    sets: dict[str, set[int | str]] = {
        model: set((covered.names or ()) if are_named else covered.ids)
        for model, covered in of_models.items()
    }
    unshared = set.union(*sets.values()) - set.intersection(*sets.values())
    return {
        label: tuple(model for model in sets if label in sets[model]) for label in sorted(unshared)
    }
