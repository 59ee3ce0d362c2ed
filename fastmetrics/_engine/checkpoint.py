"""An evaluator as named arrays, and those as a file. docs/streaming.md has the format.

Checksums catch accidents, but not edits, and kernels trust their arrays. So whatever no evaluator
could have saved is refused as well.
"""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from fastmetrics._engine.totals import NOTED, Key, LabelSums, LastingTotal, State, Sums, Totals
from fastmetrics._inputs.findings import CLIPPED_SUMS, UNCOUNTED, Census, Findings, Form
from fastmetrics._inputs.labels import Choice, LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.query_sample import MOST_HASHES, QuerySample
from fastmetrics._inputs.tags import TagTarget
from fastmetrics._inputs.target import Target, target_of
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.output import replacing
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, TAGGING, TASKS, Array

FORMAT = "fastmetrics.Evaluator"
# Each version only adds fields, so one reader serves all. A file is of version 3 only if it has a
# field of that version, so that an earlier release opens all that it can make sense of.
VERSION = 3
_USUAL_VERSION = 2
# The options that version 2 lacks. They are stored only where they are not at their defaults.
_OPTIONS_OF_VERSION_3 = ("min_grade", "empty_rows", "ties", "soft_labels")
# Version 2 filled out too few open labels with one of this name.
_STAND_IN = "(no label)"
# Sums of counts up to this cannot wrap around.
_MOST_COUNTED = 2**53
_LARGEST = float(np.finfo(np.float64).max)


class UnusableError(ValueError):
    """The file is sound, and the message says what it takes to open it."""


def expect_sound(holds: object, what: str) -> None:
    """Refuse a checkpoint unless something holds of the part of it called `what`."""
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def are_totals(values: Array, *, may_be_infinite: bool = False) -> bool:
    """Return whether an array could be counts, or sums of weights."""
    if values.dtype not in (np.int64, np.float64):
        return False
    most = _MOST_COUNTED if values.dtype.kind == "i" else np.finfo(np.float64).max
    return bool(((values >= 0) & (may_be_infinite | (values <= most))).all())


def _are_names(names: Any, count: int | None) -> bool:
    if names is None:
        return True
    is_list = isinstance(names, tuple) and len(names) == count
    return is_list and all(type(name) is str for name in names)


def _are_integers(values: Any) -> bool:
    return all(type(value) is int for value in values)


# Writing.


def pack(settings: Mapping[str, Any], states: Mapping[str, State | None]) -> dict[str, Array]:
    """Return the arrays of a checkpoint, from an evaluator's keywords and its states by name."""
    threshold: Threshold = settings["threshold"]
    arrays: dict[str, Array] = {}
    plain_settings: dict[str, Any] = {}
    for name, value in {**settings, "threshold": threshold.given}.items():
        if isinstance(value, np.ndarray):
            arrays[f"settings/{name}"] = value
        else:
            plain_settings[name] = value

    version = VERSION if settings["task"] in (REGRESSION, TAGGING) else _USUAL_VERSION
    for name in _OPTIONS_OF_VERSION_3:
        if plain_settings[name] == getattr(Options, name):
            del plain_settings[name]
        else:
            version = VERSION
    descriptions: dict[str, Any] = dict.fromkeys(states)
    for state_name, state in states.items():
        if state is None:
            continue
        descriptions[state_name] = _describe(state)
        if _needs_newest_version(state):
            version = VERSION
        for total_name, total in _parts_of(state).items():
            for array_name, array in total.to_arrays().items():
                arrays[f"{state_name}/{total_name}/{array_name}"] = array
    header = {
        "format": FORMAT,
        "version": version,
        "settings": plain_settings,
        "threshold": {"weak": threshold.weak, "names": threshold.names},
        "default_threshold": threshold.is_default,
        "states": descriptions,
        "arrays": sorted(arrays),
    }
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}


def _parts_of(state: State) -> dict[str, LastingTotal]:
    """Return the totals that are stored as arrays, which are all but the counts for notes."""
    totals = state.lasting_totals
    return {name: total for name, total in totals.items() if not name.startswith(NOTED)}


def _describe(state: State) -> dict[str, Any]:
    """Return all of a state but its arrays, for the header."""
    space = state.space
    census = state.findings.census
    ignored = state.target.ignored
    layout = {
        "task": state.target.task,
        "labels": space.width,
        "label_names": space.names,
        "column_names": space.headings,
        "ignore_index": ignored[0] if ignored else None,
        "also_ignored": ignored[1:],
        "covered": space.chosen,
        "is_open": space.is_open,
    }
    return {
        "layout": layout,
        "parts": {name: total.kind for name, total in _parts_of(state).items()},
        "signs": sorted(state.findings.signs),
        # A reader of version 2 passes over these four, and loses nothing that it would show.
        "census": {name: min(count, _LARGEST) for name, count in census._asdict().items() if count},
        "forms": state.findings.forms,
        "query_sample": state.findings.queries,
        "noted": {
            name: int(state[Key[Sums](name)].values[0])
            for name in state.totals
            if name.startswith(NOTED)
        },
        **_fields_of_version_3(state),
    }


def _fields_of_version_3(state: State) -> dict[str, Any]:
    """Return those of them that have something to say."""
    space = state.space
    ignored_classes = state.target.ignored_labels(space.width)
    fields = {
        "has_queries": state.target.has_queries,
        "spare_columns": space.spare,
        "ignored_labels": [label for label in space.ignored if label not in ignored_classes],
    }
    present: dict[str, Any] = {name: value for name, value in fields.items() if value}
    if state.target.min_grade is not None:
        present["min_grade"] = state.target.min_grade
    return present


def _needs_newest_version(state: State) -> bool:
    """Return whether a reader of version 2 would take a state for something else."""
    has_name_of_stand_in = state.space.is_open and _STAND_IN in (state.space.names or ())
    return has_name_of_stand_in or bool(_fields_of_version_3(state))


def write(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    """Write the arrays of a checkpoint to a file, whole or not at all."""
    with replacing(path) as file:
        np.savez(file, **arrays)


# Reading.


@contextmanager
def read(path: str | os.PathLike[str]) -> Iterator[dict[str, Array]]:
    """Give the arrays of the checkpoint at a path, as `opened` does."""
    with open(path, "rb") as file, opened(file, os.fspath(path)) as arrays:
        yield arrays


@contextmanager
def opened(file: IO[bytes], name: str) -> Iterator[dict[str, Array]]:
    """Give a file's arrays. An error in making sense of them is reported as damage too."""
    try:
        size = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > size:
                raise ValueError("its members are larger than the file")
            damaged = archive.testzip()
            if damaged:
                raise ValueError(f"the checksum of {damaged} is wrong")
        file.seek(0)
        yield dict(np.load(file, allow_pickle=False))
    except UnusableError as error:
        raise ValueError(f"{name}: {error}") from None
    except Exception as error:
        raise ValueError(f"{name} is damaged, or is not a saved Evaluator: {error}") from error


def _header_of(arrays: Mapping[str, Array]) -> dict[str, Any]:
    return json.loads(arrays["header"].tobytes())


def unpack_settings(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Return the keywords of the evaluator that saved these arrays."""
    header = _header_of(arrays)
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

    settings = header["settings"] | _members_under("settings/", arrays)
    threshold = Threshold(
        settings["threshold"],
        strict=settings["strict"],
        from_logits=settings["from_logits"],
        is_default=header.get("default_threshold", False),
        **_with_tuples(header["threshold"]),
    )
    given = threshold.given
    has_flags = type(threshold.weak) is bool and type(threshold.is_default) is bool
    has_values = given.dtype == np.float64 and given.ndim < 2
    expect_sound(has_flags and has_values and _are_names(threshold.names, given.size), "threshold")
    return settings | {"threshold": threshold}


@dataclass
class Stored:
    """One state of a checkpoint, from which each statistic takes its totals.

    Attributes
    ----------
    kinds
        The kind of each total, by its name.
    members
        The arrays of all the totals.
    noted
        The counts that only notes read, which belong to no statistic.
    is_first_release
        Whether it was saved by the release that read logits differently. See docs/streaming.md.
    """

    target: Target
    space: LabelSpace
    findings: Findings
    options: Options
    kinds: dict[str, str]
    members: dict[str, Array]
    noted: Totals
    is_first_release: bool

    def arrays(self, name: str, kind: type[LastingTotal]) -> dict[str, Array]:
        """Return what `to_arrays` gave for a total, not yet checked."""
        expect_sound(self.kinds.get(name) == kind.kind, "list of statistics")
        return _members_under(f"{name}/", self.members)

    def sums(self, name: str, *shape: int) -> Sums:
        """Return a total of sums that are at least 0."""
        values = self.arrays(name, Sums)["values"]
        expect_sound(values.shape == shape and are_totals(values), name)
        return Sums(values)

    def label_sums(self, name: str, quantities: int, *, unbounded: int = 0) -> LabelSums:
        """Return a total of sums for each label, of which the first `unbounded` may be infinite."""
        arrays = self.arrays(name, LabelSums)
        table = arrays["table"]
        rest = arrays.get("rest")
        expect_sound(table.shape == (quantities, self.space.width or table.shape[-1]), name)
        expect_sound(are_totals(table[:unbounded], may_be_infinite=True), name)
        expect_sound(are_totals(table[unbounded:]), name)
        if rest is None:
            expect_sound(self.space.width, name)
        else:
            expect_sound(rest.shape == (quantities,) and rest.dtype == table.dtype, name)
            expect_sound(are_totals(rest), name)
        return LabelSums(table, rest, unbounded=unbounded)


def has_state(arrays: Mapping[str, Array], name: str) -> bool:
    """Return whether a checkpoint lists a state of this name."""
    return name in _header_of(arrays)["states"]


def unpack_state(arrays: Mapping[str, Array], name: str, options: Options) -> Stored | None:
    """Return the state called `name`, for a plan to restore, or None if it had no rows."""
    header = _header_of(arrays)
    description = header["states"][name]
    if description is None:
        return None
    layout = _with_tuples(description["layout"])
    _check_layout(layout, options)
    target, space = from_layout(layout, has_stand_in=header["version"] < VERSION)

    if description.get("has_queries"):
        expect_sound(target.task == BINARY, "task")
        target = replace(target, has_queries=True)
    # The option alone does not say, since the reader of files or dicts may have decided it.
    min_grade = description.get("min_grade")
    is_grade = min_grade is None or (type(min_grade) is float and abs(min_grade) <= _MOST_COUNTED)
    expect_sound(is_grade and options.min_grade in (None, min_grade), "min_grade")
    target = replace(target, min_grade=min_grade)

    spare = description.get("spare_columns", space.spare)
    ignored_labels = tuple(description.get("ignored_labels", ()))
    expect_sound(_are_integers([spare, *ignored_labels]), "layout")
    expect_sound(spare == 0 or (space.is_open and 0 < spare <= layout["labels"]), "layout")
    expect_sound(all(0 <= label < layout["labels"] for label in ignored_labels), "ignore_index")
    space = replace(space, spare=spare, ignored=space.ignored or ignored_labels)
    space.check_choice()
    options.check_lengths(space)

    is_first_release = "signs" not in description
    signs = description.get("signs", [])
    if is_first_release and options.from_logits:
        signs = [CLIPPED_SUMS]
    return Stored(
        target=target,
        space=space,
        findings=Findings(
            signs=frozenset(map(str, signs)),
            census=_census_of(description),
            forms=_forms_of(description),
            queries=_query_sample_of(description),
        ),
        options=options,
        kinds=description["parts"],
        members=_members_under(f"{name}/", arrays),
        noted=_noted_of(description),
        is_first_release=is_first_release,
    )


def _noted_of(description: Mapping[str, Any]) -> Totals:
    noted: Totals = {}
    for name, count in description.get("noted", {}).items():
        is_count = type(count) is int and 0 < count <= _MOST_COUNTED
        expect_sound(name.startswith(NOTED) and is_count, "census")
        noted[name] = Sums(np.array([count], np.float64))
    return noted


def _census_of(description: Mapping[str, Any]) -> Census:
    if "census" not in description:
        return UNCOUNTED
    census = Census(**description["census"])
    for count, default in zip(census, Census(), strict=True):
        expect_sound(type(count) in (int, type(default)) and 0 <= count <= _LARGEST, "census")
    return census


def _query_sample_of(description: Mapping[str, Any]) -> QuerySample | None:
    if description.get("query_sample") is None:
        return None
    lowest, first, last = description["query_sample"]
    are_hashes = _are_integers([*lowest, first or 0, last or 0])
    expect_sound(are_hashes and len(lowest) <= MOST_HASHES, "sample of queries")
    return QuerySample(tuple(lowest), first, last)


def _forms_of(description: Mapping[str, Any]) -> tuple[Form, ...]:
    forms = []
    for truth, scores, matching, details, remarks in description.get("forms", ()):
        texts = (truth, scores, matching, *details, *remarks)
        expect_sound(_are_names(texts, len(texts)), "reading")
        forms.append(Form(truth, scores, matching, tuple(details), tuple(remarks)))
    return tuple(forms)


def _check_layout(layout: Mapping[str, Any], options: Options) -> None:
    task = layout["task"]
    width = layout["labels"]
    expect_sound(task in TASKS and options.task in (None, task), "task")
    may_grow = width is None and task == MULTICLASS
    most = 1 if task == BINARY else MAX_LABELS
    expect_sound(may_grow or (type(width) is int and 1 <= width <= most), "number of labels")
    for names in layout["label_names"], layout["column_names"]:
        expect_sound(_are_names(names, width), "label names")
    expect_sound(layout.get("covered") == options.labels, "layout")
    is_open = layout.get("is_open", False)
    expect_sound(type(is_open) is bool and not (is_open and may_grow), "layout")

    # The option alone does not say: `fastmetrics.read` may have decided it, and lists use it up.
    ignored = _ignored_values(layout)
    is_as_given = options.ignore_index in (ignored, ()) or (not ignored and task != MULTICLASS)
    is_whole = layout["ignore_index"] is not None or not layout.get("also_ignored")
    expect_sound(is_as_given and is_whole and _are_integers(ignored), "ignore_index")


def _ignored_values(layout: Mapping[str, Any]) -> tuple[int, ...]:
    if layout["ignore_index"] is None:
        return ()
    return (layout["ignore_index"], *layout.get("also_ignored", ()))


def from_layout(layout: Mapping[str, Any], *, has_stand_in: bool) -> tuple[Target, LabelSpace]:
    """Return the target and the label space that a checkpoint's `layout` describes.

    With `has_stand_in`, it is of a version in which a last name may only fill out the columns.
    """
    make_target = TagTarget if layout["task"] == TAGGING else target_of
    target = make_target(layout["task"], _ignored_values(layout))
    names = layout["label_names"]
    chosen = layout.get("covered")
    is_open = layout.get("is_open", False)
    spare = 0
    if has_stand_in and is_open and names and names[-1] == _STAND_IN and len(names) <= 2:
        spare = 1
        names = names if len(names) == 2 else None
    space = LabelSpace(
        width=layout["labels"],
        names=names,
        headings=layout["column_names"],
        chosen=None if chosen is None else Choice(chosen),
        ignored=target.ignored_labels(layout["labels"]),
        follows_rows=is_open,
        is_open=is_open,
        spare=spare,
    )
    return target, space


def _members_under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return fields from JSON with tuples in place of lists."""
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }
