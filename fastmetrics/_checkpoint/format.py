"""An evaluator as named arrays, and those as a file. docs/streaming.md has the format."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastmetrics._atomic import replacing
from fastmetrics._checkpoint.soundness import check_threshold
from fastmetrics._inputs.caveats import CLIPPED_SUMS
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._statistics.kept import Kept
from fastmetrics._statistics.parts import LabelSums, Sums
from fastmetrics._statistics.state import KEPT, Layout, Statistics
from fastmetrics._types import Array

FORMAT, VERSION = "fastmetrics.Evaluator", 1

# These names are in users' files.
_KINDS: dict[str, Any] = {"sums": Sums, "label_sums": LabelSums, "kept": Kept}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}


class _NewerVersionError(ValueError):
    pass


def pack(settings: dict[str, Any], states: dict[str, Statistics | None]) -> dict[str, Array]:
    threshold: Threshold = settings["threshold"]
    settings = settings | {"threshold": threshold.given}
    arrays = {f"settings/{k}": v for k, v in settings.items() if isinstance(v, np.ndarray)}
    described: dict[str, Any] = dict.fromkeys(states)
    for label, state in states.items():
        if state is not None:
            kinds = {name: _KIND_NAMES[type(part)] for name, part in state.parts.items()}
            described[label] = {
                "layout": state.layout._asdict(),
                "parts": kinds,
                "signs": sorted(state.signs),
            }
            for name, part in state.parts.items():
                arrays |= {f"{label}/{name}/{k}": v for k, v in part.to_arrays().items()}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "settings": {k: v for k, v in settings.items() if not isinstance(v, np.ndarray)},
        "threshold": {"weak": threshold.weak, "names": threshold.names},
        "default_threshold": threshold.is_default,
        "states": described,
        "arrays": sorted(arrays),
    }
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}


def unpack(arrays: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Statistics | None]]:
    header = json.loads(arrays["header"].tobytes())
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("its header is of another format")
    if header["version"] > VERSION:
        raise _NewerVersionError(
            f"The saved evaluator has format version {header['version']}, newer than the version "
            f"{VERSION} that this fastmetrics reads. Upgrade fastmetrics."
        )
    if {"header", *header["arrays"]} != arrays.keys():
        raise ValueError("its arrays are not the ones that its header lists")
    if any(array.dtype.kind not in "iuf" for array in arrays.values()):
        raise ValueError("an array does not hold numbers")

    def under(prefix: str) -> dict[str, Array]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    settings = header["settings"] | under("settings/")
    settings["threshold"] = Threshold(
        settings["threshold"],
        **{option: settings[option] for option in ("strict", "from_logits")},
        **_with_tuples(header["threshold"]),
        is_default=header.get("default_threshold", False),
    )
    check_threshold(settings["threshold"])
    states: dict[str, Statistics | None] = dict.fromkeys(header["states"])
    for label, state in header["states"].items():
        if state is not None:
            parts = {
                name: _KINDS[kind].from_arrays(under(f"{label}/{name}/"))
                for name, kind in state["parts"].items()
            }
            layout = Layout(**_with_tuples(state["layout"]))
            signs = state["signs"] if "signs" in state else _upgrade(parts, settings)
            states[label] = Statistics(layout, parts, frozenset(map(str, signs)))
    return settings, states


def _upgrade(parts: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """The signs of a state without any, whose release read logits as docs/streaming.md says."""
    if not settings["from_logits"]:
        return []
    for chunk in parts[KEPT].chunks if KEPT in parts else ():
        if chunk.indices is not None:  # a true cell without a score was kept as 0
            unscored = (chunk.truth == 1) & (chunk.scores == 0)
            chunk.scores = np.where(unscored, -np.inf, chunk.scores)
    return [CLIPPED_SUMS]


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}


def write(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)


@contextmanager
def read(path: str | os.PathLike[str]) -> Iterator[dict[str, Array]]:
    """The file's arrays. An error in making sense of them is reported as damage too."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = os.fstat(file.fileno()).st_size  # the path may name a newer file by now
                if sum(member.file_size for member in archive.infolist()) > size:
                    raise ValueError("its members are larger than the file")
                if damaged := archive.testzip():
                    raise ValueError(f"the checksum of {damaged} is wrong")
            file.seek(0)
            yield dict(np.load(file, allow_pickle=False))
        except _NewerVersionError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None
        except Exception as error:
            raise ValueError(
                f"{os.fspath(path)} is damaged, or is not a saved Evaluator: {error}"
            ) from error
