"""An evaluator as named arrays, and those as a file. docs/streaming.md has the format."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from fastmetrics._engine.state import Layout, State
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.stored import Stored, are_names, expect_sound, members_under
from fastmetrics._inputs.caveats import CLIPPED_SUMS
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.output import replacing
from fastmetrics._support.types import Array

# Version 2 only adds fields, so one reader serves both.
FORMAT, VERSION = "fastmetrics.Evaluator", 2


class UnusableError(ValueError):
    """The file is sound, and the message says what it takes to open it."""


def pack(settings: dict[str, Any], states: dict[str, State | None]) -> dict[str, Array]:
    threshold: Threshold = settings["threshold"]
    settings = settings | {"threshold": threshold.given}
    arrays = {f"settings/{k}": v for k, v in settings.items() if isinstance(v, np.ndarray)}
    described: dict[str, Any] = dict.fromkeys(states)
    for label, state in states.items():
        if state is not None:
            kinds = {name: total.kind for name, total in state.totals.items()}
            described[label] = {
                "layout": state.layout._asdict(),
                "parts": kinds,
                "signs": sorted(state.signs),
            }
            for name, total in state.totals.items():
                arrays |= {f"{label}/{name}/{k}": v for k, v in total.to_arrays().items()}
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


def unpack_settings(arrays: dict[str, Array]) -> dict[str, Any]:
    header = json.loads(arrays["header"].tobytes())
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("its header is of another format")
    if header["version"] > VERSION:
        raise UnusableError(
            f"The saved evaluator has format version {header['version']}, newer than the version "
            f"{VERSION} that this fastmetrics reads. Upgrade fastmetrics."
        )
    if {"header", *header["arrays"]} != arrays.keys():
        raise ValueError("its arrays are not the ones that its header lists")
    if any(array.dtype.kind not in "iuf" for array in arrays.values()):
        raise ValueError("an array does not hold numbers")

    settings = header["settings"] | members_under("settings/", arrays)
    threshold = settings["threshold"] = Threshold(
        settings["threshold"],
        **{option: settings[option] for option in ("strict", "from_logits")},
        **_with_tuples(header["threshold"]),
        is_default=header.get("default_threshold", False),
    )
    given, flags = threshold.given, (threshold.weak, threshold.is_default)
    sound = given.dtype == np.float64 and given.ndim < 2 and {*map(type, flags)} == {bool}
    expect_sound(sound and are_names(threshold.names, given.size), "threshold")
    return settings


def unpack_state(
    arrays: dict[str, Array], label: str, plan: Plan, options: Options
) -> State | None:
    if (described := json.loads(arrays["header"].tobytes())["states"][label]) is None:
        return None
    layout, members = (
        Layout(**_with_tuples(described["layout"])),
        members_under(f"{label}/", arrays),
    )
    stored = Stored(layout, options, described["parts"], members, "signs" not in described)
    expect_sound(layout.labels or not plan.reads_scores, "number of labels")
    plan.check(layout, options)
    totals = {
        name: total for statistic in plan for name, total in statistic.restore(stored).items()
    }
    expect_sound(totals.keys() == stored.kinds.keys(), "list of statistics")
    signs = described.get("signs", [CLIPPED_SUMS] * options.threshold.from_logits)
    return State(layout, totals, frozenset(map(str, signs)))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}


def write(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)


@contextmanager
def read(path: str | os.PathLike[str]) -> Iterator[dict[str, Array]]:
    with open(path, "rb") as file, opened(file, os.fspath(path)) as arrays:
        yield arrays


@contextmanager
def opened(file: IO[bytes], name: str) -> Iterator[dict[str, Array]]:
    """The file's arrays. An error in making sense of them is reported as damage too."""
    try:
        size = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > size:
                raise ValueError("its members are larger than the file")
            if damaged := archive.testzip():
                raise ValueError(f"the checksum of {damaged} is wrong")
        file.seek(0)
        yield dict(np.load(file, allow_pickle=False))
    except UnusableError as error:
        raise ValueError(f"{name}: {error}") from None
    except Exception as error:
        raise ValueError(f"{name} is damaged, or is not a saved Evaluator: {error}") from error
