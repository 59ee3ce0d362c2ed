"""What to tell a user who names a metric that does not exist.

A name is suggested only if it means the same: it is what another tool calls the metric, or another
spelling, or a plain typo. A name that has several meanings, or whose metric needs more than a name,
gets a sentence that says so. For all others, the hint is that there is no such metric.
"""

import re
from collections.abc import Callable, Sequence

from fastmetrics._engine.metric import split_suffix, with_suffix
from fastmetrics._support.spelling import respelt, retyped

_LONGEST_NAME = 100  # Longer names would only slow the patterns down.

_AVERAGE = "macro|micro|weighted|samples"
# These are applied in turn to a name in lower case, with `_` between its parts.
_REWRITES = (
    (rf"^({_AVERAGE})_?(?:avg_)?([^@]+)", r"\2_\1"),  # macro_avg_f1
    (rf"(?<=[^_])({_AVERAGE})$", r"_\1"),  # f1macro
    (r"_?score(?=_|$)", ""),  # f1_score
    (r"^f_(\d)", r"f\1"),  # f_1
    (r"^top_?(\d+|k)_?(?:categorical_)?acc(?:uracy)?$", r"hit@\1"),  # top5_acc
    (r"^top_?(\d+)$", r"hit@\1"),  # top5
    (r"(?<=[a-z]{3})\.(?=\d+$)|(?<=^p)\.(?=\d+$)", "_"),  # ndcg_cut.10, p.5, but not f.5
    (r"^map_cut_(\d+)$", r"map_trec@\1"),  # map_cut_10
    (r"(?:_cut_|_?at_?|_?@_?|(?<!^r)_)(\d+k?|k)$", r"@\1"),  # ndcg_cut_10, p_5, but not r_2
    (r"(?<=@)(\d+)k$", r"\g<1>000"),  # recall@1k
)

# What scikit-learn, torchmetrics, Keras, trec_eval, Hugging Face and papers call the metrics.
_SYNONYMS = {
    "acc": "accuracy",
    "ap": "average_precision",
    "auc": "roc_auc",
    "auc_pr": "average_precision",
    "auc_roc": "roc_auc",
    "aupr": "average_precision",
    "binary_accuracy": "accuracy",
    "binary_crossentropy": "log_loss",
    "brier_loss": "brier",
    "cohen_kappa": "kappa",
    "cohens_kappa": "kappa",
    "cross_entropy": "log_loss",
    "dice_coefficient": "dice",
    "equal_error_rate": "eer",
    "expected_calibration_error": "ece",
    "hamming_distance": "hamming_loss",
    "jaccard_index": "jaccard",
    "label_ranking_average_precision": "lrap",
    "label_ranking_loss": "ranking_loss",
    "matthews_corrcoef": "mcc",
    "matthews_correlation": "mcc",
    "mean_absolute_error": "mae",
    "mean_iou": "iou_macro",
    "mean_reciprocal_rank": "mrr",
    "mean_squared_error": "mse",
    "miou": "iou_macro",
    "negative_predictive_value": "npv",
    "ppl": "perplexity",
    "ppv": "precision",
    "pr_auc": "average_precision",
    "quadratic_kappa": "kappa_quadratic",
    "quadratic_weighted_kappa": "kappa_quadratic",
    "qwk": "kappa_quadratic",
    "recip_rank": "mrr",
    "roc_auc_ovr": "roc_auc",
    "root_mean_squared_error": "rmse",
    "rprec": "r_precision",
    "sensitivity": "recall",
    "sparse_categorical_accuracy": "accuracy",
    "sparse_categorical_crossentropy": "log_loss",
    "tnr": "specificity",
    "tpr": "recall",
}
# These say which metric they are only before `@k`: `r` alone is a correlation.
_SYNONYMS_AT_K = {
    "hit_rate": "hit",
    "hits": "hit",
    "hr": "hit",
    "p": "precision",
    "psr": "psrecall",
    "r": "recall",
    "rr": "mrr",
    "success": "hit",
}
# Metrics that other tools give for a whole ranking, or with the k as an argument.
_NEED_K = {
    "hit": "hit",
    "hit_rate": "hit",
    "psndcg": "psndcg",
    "psp": "psp",
    "psrecall": "psrecall",
}

_MEANINGS_OF_MAP = (
    "It has several meanings. The mean over labels is 'average_precision'. The mean over rows is "
    "'map', or with a number for k, 'map_trec@k' as in trec_eval or 'map@k' as on Kaggle. There is "
    "none for the boxes of object detection."
)
_PARTIAL_AUC = "Say up to which false positive rate, as in 'roc_auc@fpr=0.1'."
_WEIGHTED_KAPPA = "Say how an error's cost grows: 'kappa_linear' or 'kappa_quadratic'."
_COMPLEMENT = "There is no such metric, but it equals 1 - {0}. Subtract '{0}' from 1."
_EXPLANATIONS = {
    "ap@": _MEANINGS_OF_MAP,
    "average_precision@": _MEANINGS_OF_MAP,
    "map": _MEANINGS_OF_MAP,
    "mean_average_precision": _MEANINGS_OF_MAP,
    "partial_auc": _PARTIAL_AUC,
    "pauc": _PARTIAL_AUC,
    **dict.fromkeys(["fpr", "false_positive_rate", "fall_out"], _COMPLEMENT.format("specificity")),
    **dict.fromkeys(["fnr", "false_negative_rate", "miss_rate"], _COMPLEMENT.format("recall")),
    **dict.fromkeys(["fdr", "false_discovery_rate"], _COMPLEMENT.format("precision")),
    "lift": "Say of which share of the rows, or of how many, as in 'lift@top=0.1'.",
    "kappa_weighted": _WEIGHTED_KAPPA,
    "fbeta": "Put the beta in the name, as in 'f2' or 'f0.5'.",
    "categorical_accuracy": "For one-hot truth, ask for 'accuracy' with the multiclass task.",
    "categorical_crossentropy": "For one-hot truth, ask for 'log_loss' with the multiclass task.",
}


def hint_for(name: str, known: Sequence[str], exists: Callable[[str], bool]) -> str:
    """Return the sentences that follow the refusal of an unknown name.

    `known` has the metrics' names, with examples for those that hold a number. `exists` says
    whether any name is a metric's.
    """
    name = _in_our_form(name[:_LONGEST_NAME])
    hint = _hint_by_meaning(name, known, exists)
    if hint is None:
        hint = _hint_by_meaning(_in_our_form(_without_typos(name, known)), known, exists)
    if hint is not None:
        return hint
    plain_names = (re.sub(r"@\d+$", "@k", split_suffix(other)[0]) for other in known)
    return f"There is no such metric. Choose from {', '.join(dict.fromkeys(plain_names))}."


def _in_our_form(name: str) -> str:
    """Return a name in lower case, with its average and its k where ours have them."""
    name = re.sub(r"[-\s_]+", "_", name.lower()).strip("_")
    for pattern, replacement in _REWRITES:
        name = re.sub(pattern, replacement, name)
    return name


def _without_typos(name: str, known: Sequence[str]) -> str:
    """Return a name in which each mistyped run of letters is as the metrics' names have it."""
    parts = set(re.findall("[a-z]+", " ".join(known)))

    def mended(match: re.Match[str]) -> str:
        part = match[0]
        return part if part in parts else retyped(part, parts) or part

    return re.sub("[a-z]+", mended, name)


def _hint_by_meaning(name: str, known: Sequence[str], exists: Callable[[str], bool]) -> str | None:
    """Return the hint for a name in our form, or None if it is not known what it means."""
    whole, average = split_suffix(name)
    stem, at, condition = whole.partition("@")
    explained = respelt(name, _EXPLANATIONS) or respelt(stem + at, _EXPLANATIONS)
    if explained is not None:
        return _EXPLANATIONS[explained]

    our_stems = [split_suffix(other)[0].partition("@")[0] for other in known]
    meanings = {own: own for own in our_stems} | _SYNONYMS
    meanings |= _SYNONYMS_AT_K if at else _NEED_K
    spelling = respelt(stem, meanings)
    if spelling is not None:
        stem = meanings[spelling]

    meant = with_suffix(stem + at + condition, average)
    if exists(meant):
        return f"Did you mean {meant!r}?"
    lacks_k = condition == "k" or (not at and spelling in _NEED_K)
    if lacks_k and average is None and exists(f"{stem}@1"):
        return (
            f"Say how many of each row's best labels count, as in '{stem}@10'. For the whole row, "
            "give the number of labels."
        )
    return None
