"""The reading of a result: one sentence that says what the input was taken for.

Some misreadings give a plausible number and raise no doubt. A user who sees the task, the rows and
the labels that were scored can still tell that they are not the ones meant.
"""

from collections.abc import Iterable

import numpy as np

from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.entities.statistic import TOKENS
from fastmetrics._inputs.findings import Census
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.target import Decision
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, TAGGING, Array

NO_ROWS = "no rows"
_LABELS_LISTED = 5


def reading_of(state: FinishedState, options: Options) -> str:
    """Return the reading of a finished state, whose rows were read with these options."""
    forms = state.findings.forms
    extent = [_rows(state, options), _labels(state)]
    clauses = [f"{state.target.task}: {', '.join(filter(None, extent))}"]
    if state.target.has_queries:
        clauses.append("means over rows are over the queries, and other metrics pool the lines")
    if TOKENS in state:
        clauses.append("count metrics are over the tokens, with a class for each tag")
    truth = _either(form.truth for form in forms)
    if truth:
        clauses.append(f"truth is {truth}")
    clauses.append(_scores(state, options))
    clauses += _decision(state, options)
    if options.has_worst_ties:
        clauses.append("the more relevant of equal scores ranks last")
    clauses += _averages(state)
    clauses += dict.fromkeys(detail for form in forms for detail in form.details)
    return "; ".join(clauses)


def _either(texts: Iterable[str]) -> str:
    """Return the distinct texts as one. The batches of a stream may have differed."""
    return " or ".join(text for text in dict.fromkeys(texts) if text)


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def _rows(state: FinishedState, options: Options) -> str:
    """Say how many rows were scored, and what was left out."""
    census = state.findings.census
    is_by_row = state.target.leaves_out_rows
    scored = census.rows - census.weightless - (census.lost if is_by_row else 0)
    has_tags = state.target.task == TAGGING
    noun = "sequence" if has_tags else "row"
    part = "token" if has_tags else "cell"
    text = _counted(census.rows, "line" if census.queries else noun)
    if scored != census.rows:
        text = f"{scored:,} of {text}"
    causes = _causes(census, options, unit="" if is_by_row else part)
    if causes:
        text += f" ({', '.join(causes)})"
    if census.queries:
        text += f" in {_counted(census.queries, 'query', 'queries')}"
    if not census.uncounted_states:
        return text
    earlier = "rows that an earlier release did not count"
    return f"{text} and {earlier}" if census.rows else earlier


def _causes(census: Census, options: Options, *, unit: str) -> list[str]:
    """Return each cause for which something was left out, after how many of `unit` or of rows."""
    missing = "with NaN or masked" if options.omit_nan else "masked"
    counts = {"ignored": census.ignored, missing: census.missing, "excluded": census.excluded}
    causes = [
        f"{_counted(count, unit) if unit else format(count, ',')} {cause}"
        for cause, count in counts.items()
        if count
    ]
    if census.weightless:
        causes.append(f"{census.weightless:,} of weight 0")
    if census.excluded_choices:
        causes.append(f"{_counted(census.excluded_choices, 'choice')} excluded")
    return causes


def _labels(state: FinishedState) -> str:
    """Say how many labels there are, and how they were matched."""
    space = state.space
    if state.target.task == BINARY:
        return f"positive class {space.names[0]!r:.60}" if space.names else ""
    if state.target.task == REGRESSION:
        matching = _either(form.matching for form in state.findings.forms)
        return "" if space.width == 1 else f"{space.width:,} columns {matching}".rstrip()
    if state.target.task == TAGGING:
        return _counted(len(space.names or ()), "type of entity", "types of entity")
    count = space.width or (state[COUNTS].width if COUNTS in state else 0)
    if state.target.decision is Decision.ARG_MAX:
        text = _counted(count, "class", "classes")
    else:
        text = _counted(count, "label")
    if space.follows_rows:
        text += " in use,"
    return f"{text} {_either(form.matching for form in state.findings.forms)}".rstrip(" ,")


def _scores(state: FinishedState, options: Options) -> str:
    """Say what the scores were taken for."""
    plain = "logits" if options.from_logits else "taken as they are"
    kinds = [form.scores.replace("{plain}", plain) or plain for form in state.findings.forms]
    if any(kind != plain and kind.startswith(plain) for kind in kinds):
        kinds = [kind for kind in kinds if kind != plain]  # The longer text says that too.
    return f"scores are {_either(kinds) or plain}"


def _decision(state: FinishedState, options: Options) -> list[str]:
    """Say how scores became predictions, if any metric needed that."""
    if COUNTS not in state:
        return []
    if options.top_k:
        return [f"each row's top {options.top_k} is predicted"]
    if state.target.decision is not Decision.THRESHOLD:
        return []
    if options.threshold.given.ndim:
        threshold = "its label's threshold"
    else:
        threshold = f"the threshold {float(options.threshold.given):g}"
    subject = "a probability" if options.from_logits else "a score"
    comparison = "above" if options.strict else "at or above"
    return [f"{subject} {comparison} {threshold} is positive"]


def _averages(state: FinishedState) -> list[str]:
    """Say which labels averages cover, unless that goes without saying."""
    space = state.space
    clauses = []
    if space.ignored:
        clauses.append(f"ignore_index leaves out {_listed(state, np.array(space.ignored))}")
    if space.chosen_columns is not None:
        clauses.append(f"labels limits averages to {_listed(state, space.chosen_columns)}")
    elif state.target.task == MULTICLASS and space.width == 2 and not space.ignored:
        clauses.append("averages cover both classes")
    elif state.target.task == REGRESSION and space.width != 1:
        clauses.append("each metric is the mean of its columns' values")
    return clauses


def _listed(state: FinishedState, columns: Array) -> str:
    names = state.space.names
    shown = [
        f"{names[column]!r:.40}" if names else str(column)
        for column in columns[:_LABELS_LISTED].tolist()
    ]
    more = len(columns) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")
