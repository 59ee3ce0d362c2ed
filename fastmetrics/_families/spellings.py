"""What other tools and papers call the metrics, for the hint in an error."""

import re

from fastmetrics._engine.metric import split_suffix, with_suffix

_AVERAGE = "macro|micro|weighted|samples"
# Applied in turn to a name in lower case, with `_` between its words.
_REWRITES = (
    (rf"^({_AVERAGE})_?(?:avg_)?([^@]+)", r"\2_\1"),
    (rf"(?<=[^_])({_AVERAGE})$", r"_\1"),
    (r"^top_?(\d+)(?:_?acc(?:uracy)?)?$", r"hit@\1"),
    (r"^map_cut_(\d+)$", r"map_trec@\1"),
    (r"(?:_cut_|_?at_?|_?@_?|_)(\d+)$", r"@\1"),
    (r"_?score(?=_|$)", ""),
    (r"^f[@_](\d)", r"f\1"),
)
_STEMS = {
    "acc": "accuracy",
    "ap": "average_precision",
    "auc": "roc_auc",
    "auc_pr": "average_precision",
    "auc_roc": "roc_auc",
    "cohen_kappa": "kappa",
    "cross_entropy": "log_loss",
    "f_max": "fmax",
    "hit_rate": "hit",
    "hits": "hit",
    "hr": "hit",
    "logloss": "log_loss",
    "matthews_corrcoef": "mcc",
    "mean_iou": "iou",
    "miou": "iou",
    "p": "precision",
    "pauc": "roc_auc@fpr=0.1",
    "ppl": "perplexity",
    "ppv": "precision",
    "pr_auc": "average_precision",
    "psr": "psrecall",
    "r": "recall",
    "r_prec": "r_precision",
    "recip_rank": "mrr",
    "rprec": "r_precision",
    "rr": "mrr",
    "s_min": "smin",
    "sensitivity": "recall",
    "success": "hit",
    "tpr": "recall",
}


def respellings(name: str) -> list[str]:
    """Names that it may stand for, the likeliest first. Some may be no metric."""
    name = re.sub(r"[-\s_]+", "_", name.strip().lower())
    for pattern, replacement in _REWRITES:
        name = re.sub(pattern, replacement, name)
    whole, average = split_suffix(name)
    stem, at, condition = whole.partition("@")
    stem = "map" if stem == "ap" and at else _STEMS.get(stem, stem)
    found = with_suffix(
        stem + at + condition.removesuffix("k") + "10" * (condition == "k"), average
    )
    if found == "map":  # over rows in retrieval, and over labels in tagging
        return ["map@10", "average_precision"]
    return [found, f"{found}@10"][: 1 + (stem in ("ndcg", "mrr", "hit", "psp") and not at)]
