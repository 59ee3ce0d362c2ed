"""DeLong's interval and paired test for AUC, which need no resampling."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fastmetrics._api.intervals import TIE, Comparison, Interval
from fastmetrics._engine.metric import Metrics
from fastmetrics._families.catalog import lookup, usual_name
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED
from fastmetrics._families.ranking.influence import auc_influence
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.options import Options
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import Array

_SCOPES = {"roc_auc": BY_LABEL, "roc_auc_macro": BY_LABEL, "roc_auc_micro": POOLED}
_DELONG = option("method", "delong")


@dataclass
class NormalSpread:
    """One AUC of one model, and what each row or group adds to its error."""

    value: float
    errors: Array

    def interval(self, confidence: float) -> Interval:
        reach = _z_score(confidence) * _deviation(self.errors)
        return Interval(
            self.value, *np.clip([self.value - reach, self.value + reach], 0, 1).tolist()
        )

    def against(self, a: "NormalSpread", confidence: float) -> Comparison:
        difference, errors = self.value - a.value, self.errors - a.errors
        deviation = _deviation(errors)
        reach = _z_score(confidence) * deviation
        if difference != difference or deviation != deviation:
            p_value = math.nan
        elif abs(difference) <= TIE:
            p_value = 1.0
        else:
            p_value = math.erfc(abs(difference) / deviation / math.sqrt(2)) if deviation else 0.0
        return Comparison(
            a.value, self.value, difference, difference - reach, difference + reach, p_value
        )


def _deviation(errors: Array) -> float:
    return math.sqrt(np.einsum("i,i", errors, errors))


def _z_score(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def delong_metrics(wanted: Metrics | None, options: Options, *, is_stratified: bool) -> Metrics:
    """Refuses what the method does not cover."""
    wanted = wanted or {"roc_auc": lookup("roc_auc")}
    for key, metric in wanted.items():
        if usual_name(str(metric.identity)) not in _SCOPES:
            raise InputError(
                _DELONG,
                f" is for roc_auc, with _macro or _micro, and not for {key}. Resample that.",
            )
    if options.bins:
        raise InputError(
            _DELONG, " needs the exact ranking, so it cannot go with ", option("bins"), "."
        )
    if is_stratified:
        raise InputError(
            _DELONG,
            " holds the classes' sizes fixed by itself, and takes no ",
            option("stratify"),
            ".",
        )
    return wanted


def normal_spreads(batch: Batch, wanted: Metrics, groups: Array | None) -> dict[str, NormalSpread]:
    """With groups it is Obuchowski's form (1997), which first sums the errors of each one."""
    scopes = {key: _SCOPES[usual_name(str(metric.identity))] for key, metric in wanted.items()}
    spreads: dict[str, NormalSpread] = {}
    for scope in dict.fromkeys(scopes.values()):
        state, errors = auc_influence(batch, scope, rows_are_independent=groups is None)
        warn_of(state.signs)
        if groups is not None:
            errors = np.bincount(groups, errors)
            errors = errors * (
                math.sqrt(len(errors) / (len(errors) - 1)) if len(errors) > 1 else math.nan
            )
        spreads |= {
            key: NormalSpread(wanted[key].reported(state, math.nan).value, errors)
            for key in wanted
            if scopes[key] == scope
        }
    return {key: spreads[key] for key in wanted}
