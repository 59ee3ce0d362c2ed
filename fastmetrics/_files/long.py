"""Long tables, which have a line for each cell: a key, a label and perhaps a value.

The truth's keys are the rows. The labels are those that the truth and the scores have for those
keys, unless a flag names them. If some file follows a convention of retrieval, the whole job
follows trec_eval's rules.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmetrics._files import direction
from fastmetrics._files.cells import listed
from fastmetrics._files.conventions import BEIR, DICT, QRELS, RUN
from fastmetrics._files.embeddings import Product
from fastmetrics._files.file import File
from fastmetrics._files.flags import Flags
from fastmetrics._files.long_columns import check_not_ranks, views_of_tables
from fastmetrics._files.long_doubts import (
    doubt_labels,
    doubt_transposed,
    labels_look_like_items,
    lists_negatives,
)
from fastmetrics._files.long_table import NO_CODE, LongTable, check_header, read_table
from fastmetrics._files.long_truth import excluded_cells, read_truth, true_cells
from fastmetrics._files.matched import Matched, ignored_columns, names_to_report
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._inputs import trec
from fastmetrics._inputs.findings import RANKS_DOCUMENTS, TREC_TABLES, UNLISTED_CANDIDATES, Signs
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import composed, sorted_names, unknown_label
from fastmetrics._inputs.run_signs import are_ranks, doubt_of_ranks, doubt_of_swap
from fastmetrics._support.types import MULTILABEL


class Specs(NamedTuple):
    """The files of a job, as the user named them."""

    truth: str
    models: Sequence[str]
    train: str | None
    exclude: str | None


class LongJob:
    """The long tables of a job, which `files` has by name, with the truth's already read.

    `is_retrieval` says whether their first lines have shown them to be files of that field. The
    models are among them for `match_tables`, and are embeddings for `match_products`.
    """

    def __init__(
        self,
        specs: Specs,
        files: Mapping[str, File],
        flags: Flags,
        reading: Reading,
        *,
        is_retrieval: bool,
    ) -> None:
        self._specs = specs
        self._flags = flags
        self._reading = reading
        views = views_of_tables(files, specs.models, flags, reading, is_retrieval=is_retrieval)
        self._views = views
        main_views = [views[spec] for spec in (specs.truth, *specs.models) if spec in views]
        self._is_retrieval = is_retrieval or any(view.convention for view in main_views)

        check_not_ranks(views[specs.truth])
        for model_view in main_views[1:]:
            _check_not_swapped(views[specs.truth], model_view)
        tables = [read_table(view, reading) for view in main_views]
        for table in tables:
            check_header(table, tables)
        truth, *self._models = (table.with_labels_split(flags) for table in tables)
        self._truth = replace(truth, keys=truth.keys.in_order_of_appearance())
        self.keys = self._truth.keys.texts  # of the rows
        self._rows = _positions(self.keys)
        doubt_transposed(self._truth)

    def match_tables(self) -> Matched:
        """Return the matrices of the truth and of the models' tables, over the labels in use."""
        flags = self._flags
        truth = self._truth
        models = self._models
        if self._is_retrieval or flags.min_grade is not None:
            self._doubt_swaps()
        if flags.lower_is_better is None:
            models = [
                _with_direction_checked(model, is_retrieval=self._is_retrieval) for model in models
            ]
        in_use = [(truth.view.name, truth.labels.texts)]
        in_use += [(model.view.name, self._labels_of(model)) for model in models]
        names = _label_names(in_use, flags, is_retrieval=self._is_retrieval)
        columns = _positions(names)
        scores = [self._scores_of(model, columns) for model in models]
        follows_rows = not flags.label_names and not flags.num_classes
        matched = self._matched(scores, columns, follows_rows=follows_rows)
        if self._is_retrieval:
            signs = {model.view.name: self._signs_of_run(model.view) for model in models}
            return replace(matched, signs=signs)
        if not lists_negatives(truth, flags.min_grade):
            return matched
        signs = {
            model.view.name: frozenset([UNLISTED_CANDIDATES])
            for model in models
            if len(model.keys.codes) < len(self.keys) * len(names)
        }
        return replace(matched, signs=signs)

    def match_products(self, products: Sequence[Product]) -> Matched:
        """Return the matrices of the truth and of embeddings, with a label for each item."""
        first, *others = products
        names = first.item_names(self._reading)
        columns = _positions(names)
        _check_items(self._truth, first.items.view.name, columns)
        products = [first, *(other.in_order_of(first, self._reading) for other in others)]
        scores = [product.scores_of_keys(self.keys, self._reading) for product in products]
        return self._matched(scores, columns, follows_rows=False)

    def _doubt_swaps(self) -> None:
        """Doubt each model whose values look like the judgments, while the truth's do not."""
        truth = self._truth
        for model in self._models:
            name = model.view.name
            if doubt := doubt_of_swap(truth.view.name, truth.values, name, model.values):
                self._reading.doubt(doubt, name)

    def _signs_of_run(self, run: FileView) -> Signs:
        """Return the signs by which the usual metrics of a run are chosen."""
        conventions = self._truth.view.convention, run.convention
        is_trec = run.convention == RUN or (conventions == (QRELS, None) and not run.holds_ranks)
        if is_trec or self._flags.long:
            return frozenset([RANKS_DOCUMENTS, TREC_TABLES])
        return frozenset([RANKS_DOCUMENTS])

    def _labels_of(self, model: LongTable) -> list[str]:
        """Return the labels that a model has for the truth's keys, and doubt how they are spelt."""
        truth = self._truth
        reading = self._reading
        labels = _labels_for_rows(model, self._rows, reading)
        rows = len(self.keys)
        doubt_labels(
            truth.view.name, truth.labels.texts, model.view.name, labels, reading, rows=rows
        )
        if self._is_retrieval or labels_look_like_items(
            model.labels.codes, rows=len(model.keys.texts)
        ):
            reading.record(model.view, ranks_items=True)
        return labels

    def _scores_of(self, model: LongTable, columns: Mapping[str, int]) -> Matrix:
        """Return a model's table as a matrix. What a run has not retrieved ranks last."""
        matrix = model.matrix(self._rows, columns, is_truth=False)
        if not self._is_retrieval or model.values is None:
            return matrix
        absent = trec.score_of_unretrieved(model.values)
        return matrix.reading(partial(replace, absent=absent)) if absent else matrix

    def _matched(
        self, scores: list[Matrix], columns: Mapping[str, int], *, follows_rows: bool
    ) -> Matched:
        """Return the models' `scores` with all the other tables, in the same `columns`."""
        flags = self._flags
        specs = self._specs
        names = tuple(columns)
        space = LabelSpace(max(1, len(names)), names, id_columns={}, follows_rows=follows_rows)
        train = None
        if specs.train:
            table = self._further_table(specs.train)
            train = true_cells(table, _positions(table.keys.texts), columns)
        exclude = None
        if specs.exclude:
            exclude = excluded_cells(self._further_table(specs.exclude), self._rows, columns)
        task = flags.task or MULTILABEL
        truth = read_truth(self._truth, self._rows, columns, flags)
        self._reading.rows_matched_by = "key"
        self._reading.labels_matched_by = "name"
        return Matched(
            truth=truth.matrix,
            models=scores,
            task=task,
            space=space,
            label_names=names_to_report(names, flags, task),
            ignore_index=ignored_columns(space, flags.ignore_index, in_lists=True),
            holds_lists=True,
            matched_by="name",
            train=train,
            exclude=exclude,
            min_grade=truth.min_grade,
            has_lost_grades=truth.has_lost_grades,
        )

    def _further_table(self, spec: str) -> LongTable:
        """Read the training truth, or the excluded cells."""
        check_not_ranks(self._views[spec])
        return read_table(self._views[spec], self._reading).with_labels_split(self._flags)


def _positions(texts: Sequence[str]) -> dict[str, int]:
    return dict(zip(texts, itertools.count()))


def _with_direction_checked(model: LongTable, *, is_retrieval: bool) -> LongTable:
    """Return a model whose best lines have the highest values, or come first if it has none.

    Among files of retrieval, three fields without a header may be MS MARCO's, which end in a rank.
    """
    view = model.view
    if model.values is None:
        return model
    if is_retrieval and view.file.names is None and view.file.width == 3:
        if are_ranks(model.keys.codes, model.values):
            return model.in_order_of_ranks()
        direction.check_no_gaps(view, model.keys.codes, model.values)
    direction.check_heading(view, view.columns[2])
    if view.convention != DICT:
        direction.check_lines(view, model.keys.codes, model.values, model.reading)
    elif doubt := doubt_of_ranks(view.name, model.keys.codes, model.values, direction.ADVICE):
        model.reading.doubt(doubt, view.name)
    return model


def _check_not_swapped(truth: FileView, model: FileView) -> None:
    """Refuse a TREC run as the truth, beside scores that are laid out as judgments."""
    has_judgments = model.convention and model.convention.name in (QRELS.name, BEIR.name)
    if truth.convention == RUN and has_judgments and not truth.is_chosen:
        raise ValueError(
            f"{truth.name} is a TREC run, and {model.name} holds judgments, so they are swapped. "
            "Give the judgments first."
        )


def _check_items(truth: LongTable, owner: str, columns: Mapping[str, int]) -> None:
    """Refuse relevant documents without an embedding in the file `owner`.

    To leave them out would flatter the model, and they have no score by which to rank them.
    """
    is_missing = (truth.labels.positions_in(columns) == NO_CODE) & (truth.labels.codes != NO_CODE)
    if truth.values is not None:
        is_missing &= ~(truth.values <= 0)
    missing = [
        truth.labels.texts[code] for code in np.unique(truth.labels.codes[is_missing]).tolist()
    ]
    if missing:
        raise ValueError(
            f"{owner} has no embedding for {len(missing):,} of the items that are relevant in "
            f"{truth.view.name}: {listed(missing, 3)}. It has {listed(list(columns), 3)}. Add "
            "them, or remove their lines from the truth."
        )


# Which labels are there?


def _labels_for_rows(model: LongTable, rows: Mapping[str, int], reading: Reading) -> list[str]:
    """Return the labels that a model has for the truth's keys, and remark on keys that differ."""
    name = model.view.name
    for remark in trec.remarks_on_queries(rows, model.keys.texts, name):
        reading.remark(remark, name)
    if all(key in rows for key in model.keys.texts):
        return model.labels.texts
    is_used = np.zeros(len(model.labels.texts) + 1, bool)  # The last is for lines without a label.
    is_used[model.labels.codes[model.keys.positions_in(rows) != NO_CODE]] = True
    return list(itertools.compress(model.labels.texts, is_used.tolist()))


def _label_names(
    in_use: Sequence[tuple[str, list[str]]], flags: Flags, *, is_retrieval: bool
) -> tuple[str, ...]:
    """Return the labels in order, given each file's name and the labels that it has."""
    if flags.label_names:
        names = tuple(map(composed, flags.label_names))
        known = set(names)
        for owner, labels in in_use:
            for label in labels:
                if label not in known:
                    raise ValueError(f"{owner} has {label!r:.60}, {unknown_label(label, names)}")
        return names
    labels_in_use = itertools.chain.from_iterable(labels for _, labels in in_use)
    if is_retrieval:
        return trec.in_order_of_ties(labels_in_use)
    names = sorted_names(labels_in_use)
    if all(map(str.isdecimal, names)):
        return tuple(sorted(names, key=len))
    return names
