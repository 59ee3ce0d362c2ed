"""Print docs/reference.md, from the docstrings of the public names."""

import importlib
import inspect
import os
import re

import fastmetrics
from fastmetrics import chalearn

os.environ.setdefault("KERAS_BACKEND", "torch")
MODULES = "chalearn", "torch", "huggingface", "keras"


def call(value):
    """The parameters, without their types."""
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def text(value):
    doc = inspect.getdoc(value).partition("\n\nExamples")[0]
    summary, _, parameters = doc.partition("\n\nParameters\n----------")
    listed = re.sub(r"\n(\S.*)\n    ", r"\n- `\1`: ", parameters).replace("\n    ", "\n  ")
    return f"{summary}\n{listed}".rstrip()


def entries(module, prefix):
    for name in module.__all__:
        value = getattr(module, name)
        if not callable(value) or (module is fastmetrics and name in chalearn.__all__):
            continue
        is_result = name in ("Report", "ConfusionMatrix", "ReadingWarning")  # never made by users
        signature = "" if is_result else f"`{name}{call(value)}`\n\n"
        yield f"## {prefix}{name}\n\n{signature}{text(value)}"
        for member, held in vars(value).items() if inspect.isclass(value) else ():
            if not member.startswith(("_", "on_", "is_")) and member not in getattr(
                value, "_fields", ()
            ):
                shape = "" if isinstance(held, property) else call(getattr(value, member))
                yield f"**`{name}.{member}{shape}`** {text(getattr(value, member))}"


HEAD = """# Reference

Made from the docstrings by `python .ci/reference.py > docs/reference.md`. `help()` also shows an
example of each. `fastmetrics.sklearn` has [scikit-learn's signatures](moving.md)."""
print(HEAD, *entries(fastmetrics, ""), sep="\n\n")
for name in MODULES:
    for entry in entries(importlib.import_module(f"fastmetrics.{name}"), f"{name}."):
        print(f"\n{entry}")
