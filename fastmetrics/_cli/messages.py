"""Words for standard error, with the engine's remedies put as flags."""

import re
import sys

from fastmetrics._text import printable

_AS_FLAGS = {
    r"inverse_propensity=fastmetrics\S+\)": "--train FILE or --inverse-propensity FILE",
    r"per_label=False": "--common",
    r"Use fewer, or bins=None": "Use fewer",
    r"For (?:-1/1 labels|counts) pass `truth > 0`; to": "To",
    r"Binarize soft labels \(`truth >= 0.5`\)": "Binarize soft labels",
    r"Rename or drop them, or pass arrays": "Drop some with --ignore-columns, or use --by-position",
    r"pass ignore_index": "pass --ignore-index",
    r"from_logits=True": "--from-logits",
    r'nan_policy="omit"': "--nan-policy omit",
    r'task="(\w+)"': r"--task \1",
}


def tell(message: str) -> None:
    print(f"fastmetrics: {printable(message)}", file=sys.stderr)


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    message = str(error) or "Out of memory."
    for pattern, flags in _AS_FLAGS.items():
        message = re.sub(pattern, flags, message)
    return message
