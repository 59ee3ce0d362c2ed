"""Open the files of a job, pair their rows, and hand them to the matching of labels.

The command and `fastmetrics.read` both go through `Reader`, so they read the same files alike.
"""

import os
import shlex
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastmetrics._files import (
    candidates,
    conll,
    conventions,
    direction,
    embeddings,
    json_dicts,
    origins,
    rows,
    terms,
)
from fastmetrics._files.binary import file_of_array
from fastmetrics._files.cells import LARGEST_EXACT, MISSING, listed, number
from fastmetrics._files.file import File, TableFile, held_column
from fastmetrics._files.flags import SEPARATORS, Flags, Role, for_role
from fastmetrics._files.formats import (
    is_cafa,
    is_libsvm,
    load_tensor,
    open_file,
    refuse_column,
    split_spec,
)
from fastmetrics._files.idle_flags import remark_on_idle_flags
from fastmetrics._files.label_lines import QUERY_FIELD
from fastmetrics._files.layout import SPACES, Hints
from fastmetrics._files.lines import Source
from fastmetrics._files.long import LongJob, Specs
from fastmetrics._files.long_doubts import advice_if_long
from fastmetrics._files.matched import Matched
from fastmetrics._files.matching import Matcher
from fastmetrics._files.more_truth import exclusions, more_truth
from fastmetrics._files.parquet import open_parquet, parquet_parts
from fastmetrics._files.reading import FileView, Reading, Remark, RowKey, choose_columns, find_key
from fastmetrics._files.score_columns import with_scores_chosen
from fastmetrics._files.some_rows import ChosenRows, Only, doubt_ignored_rows
from fastmetrics._files.text_tables import as_one_column, text_store
from fastmetrics._inputs.axes import flattened
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.findings import NO_SIGNS
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.options import parse_names, parse_options
from fastmetrics._support.errors import CellError, MissingValueError, for_command
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, TAGGING, Array, Task

_Value = TypeVar("_Value")


class GroupColumn(NamedTuple):
    """A column that gives each row of the truth a group."""

    keys: list[str]
    codes: Array  # Each row's position in `keys`.


class Reader:
    """Reads files as the flags say, and records every decision in `reading`.

    A `spec` is a file as the user named it, perhaps as FILE:COLUMN. The methods that give a value
    for each row follow the truth of the last `read`. `models` has all that will be read. With
    `only`, every file is cut down to the rows of some groups.
    """

    def __init__(
        self, flags: Flags, remark: Remark, models: Sequence[str], only: Only | None = None
    ) -> None:
        if flags.queries and (column := candidates.column_of_queries(flags.queries)):
            flags = replace(flags, ignore_columns=[*flags.ignore_columns, column])
        self.flags = flags
        self._models = models
        self._item_files = embeddings.item_files(flags, models)
        self.reading = Reading(remark)
        self._sources: dict[str, Source] = {}
        self._kept: dict[Hashable, Any] | None = None
        self._is_retrieval = False
        self._truth: FileView | None = None
        self._is_long = False
        self._query_codes: Array | None = None
        self._orders = rows.Orders()
        self._only = only
        self._chosen: ChosenRows | None = None

    # Opening one file.

    def keep_open(self) -> None:
        """Parse every file but the scores only once, however often `read` is called."""
        self._kept = {}

    def open(self, spec: str, role: Role | None = None, *, may_be_pairs: bool = False) -> File:
        """Open a file. The flags about layout hold only for one that has a `role`.

        Beside files of retrieval, one that `may_be_pairs` may lack all but queries and documents.
        """
        open_it = partial(self._open, spec, role, may_be_pairs=may_be_pairs)
        if self._kept is None or role == "scores":
            return open_it()
        key = (spec, role, self._is_long, self._is_retrieval)
        return self._keep(key, lambda: open_it().cached())

    def open_without_header(self, spec: str) -> File:
        """Open a file whose first row is data, unless its format always has a header."""
        if parquet_parts(spec):
            return self.open(spec)
        return open_file(self._source(spec), None, Hints(header=False))

    def view(self, spec: str, file: File, *, joined_on: str | None = None) -> FileView:
        """Choose the columns of a file that hold values, and record that choice."""
        return self.reading.record(self._choose_columns(spec, file, joined_on))

    def _view_of_rows(self, spec: str, file: File, *, joined_on: str | None) -> FileView:
        """Return the `view` of a file that goes with the truth, cut down to any chosen rows."""
        view = self._choose_columns(spec, file, joined_on)
        if self._chosen is not None:
            view = self._chosen.of(view, is_joined=joined_on is not None)
        return self.reading.record(view)

    def _choose_columns(self, spec: str, file: File, joined_on: str | None) -> FileView:
        offers_columns = isinstance(file, TableFile) and file.store.offers_columns
        return choose_columns(
            spec,
            file,
            chosen=split_spec(spec).chosen if offers_columns else None,
            joined_on=joined_on,
            ignored=self.flags.ignore_columns,
            remark=partial(self.reading.remark, about=spec),
        )

    def _keep(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        if self._kept is None:
            return make()
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def _open(self, spec: str, role: Role | None, *, may_be_pairs: bool) -> File:
        path, chosen = split_spec(spec)
        file: File
        if parts := parquet_parts(path):
            file = open_parquet(path, [Source(part) for part in parts])
        else:
            source = self._source(path)
            hints = self._hints(chosen, role)
            if role and self._is_retrieval and not hints.separator:
                lines = self._first_lines(path, role)
                if trec := conventions.as_trec(source, lines, may_be_pairs=may_be_pairs):
                    source = trec
                    hints = Hints(
                        header=bool(hints.header), separator=SPACES, skipped=hints.skipped
                    )
            file = open_file(source, chosen, hints, is_truth=role == "truth")
        if role and isinstance(file, TableFile):
            return replace(file, cells=for_role(self.flags.cells, role))
        return file

    def _hints(self, chosen: str | None, role: Role | None) -> Hints:
        """Return what the flags say of a file's layout. `chosen` is the COLUMN of FILE:COLUMN."""
        flags = self.flags
        names = [name for name in [*(flags.id or "").split(","), chosen] if name]
        if role is None:
            return Hints(names=names)
        separator = for_role(flags.separator, role)
        advice = " If classes have names, pass --cells classes."
        return Hints(
            header=flags.header in (role, "both") if flags.header else None,
            names=names,
            separator=SEPARATORS[separator] if separator else None,
            skipped=for_role(flags.skip_lines, role),
            advice_for_text=advice if flags.task == MULTICLASS else "",
            is_long=self._is_long or (role == "scores" and bool(flags.items)),
            is_retrieval=self._is_retrieval and not (role == "scores" and flags.items),
        )

    def _source(self, path: str) -> Source:
        """Return the one source of a path, since a pipe cannot be opened twice."""
        if path not in self._sources:
            if os.path.isdir(path):
                raise ValueError(f"Cannot read {path}: it is a directory without Parquet files.")
            self._sources[path] = Source(path, self.flags.quotes)
        return self._sources[path]

    # The truth and the models.

    def read(
        self,
        truth: str,
        models: Sequence[str],
        *,
        train: str | None = None,
        exclude: str | None = None,
    ) -> Matched:
        """Return the matrices of these files, with the truth's rows and in one label space."""
        self.reading.not_labels = []
        self.reading.notes = {}
        if self.flags.task == TAGGING:
            self._refuse_only("sequences of tags")
            return self._read_tags(Specs(truth, models, train, exclude))
        self._is_retrieval = self._show_retrieval(truth, models)
        self._is_long = (
            self._is_retrieval or self.flags.long or any(map(self._looks_like_cafa, models))
        )
        specs = Specs(truth, models, train, exclude)
        if self._is_long:
            self._refuse_only("long tables")
        if self._item_files:
            self._refuse_only("embeddings")
        if self.flags.queries:
            matched = self._read_candidates(specs, self.flags.queries)
        elif self._is_long:
            matched = self._read_long(specs)
        else:
            matched = self._read_rows(specs)
        views = [self.reading.views[spec] for spec in (truth, *models, train, exclude) if spec]
        remark_on_idle_flags(self.flags, views, self.reading)

        scores = [
            origins.with_origin_of_scores(
                matrix, spec, self.reading, matched.signs.get(spec, NO_SIGNS)
            )
            for spec, matrix in zip(models, matched.models, strict=True)
        ]
        if self.flags.lower_is_better:
            scores = list(map(direction.negated, scores))
        true = origins.with_origin_of_truth(
            matched.truth, truth, self.reading, set(models), is_graded=matched.min_grade is not None
        )
        return replace(matched, truth=true, models=scores)

    def _refuse_only(self, what: str) -> None:
        if self._only is not None:
            raise ValueError(
                f"--only cuts files that have a line for each row, so it cannot go with {what}. "
                "Save a truth with just those rows."
            )

    def _views_together(self, truth: str, models: Sequence[str]) -> list[FileView]:
        """Return the views of the truth and the models, with the rows that are to be scored."""
        files = self._open_together(truth, models)
        key = self.flags.id
        if self._only is not None:
            choose = partial(self._choose_rows, self._only, truth, files[0])
            self._chosen = self._keep((truth, Only, files[0].rows), choose)
        views = [
            self._view_of_rows(spec, file, joined_on=key)
            for spec, file in zip([truth, *models], files, strict=True)
        ]
        if self._only is None:
            doubt_ignored_rows(views[0], self.reading)
        return views

    def _choose_rows(self, only: Only, spec: str, file: File) -> ChosenRows:
        """Return the rows of the truth, which is `file`, whose groups are to be scored."""
        self._chosen = None
        self._query_codes = None
        try:
            self._truth = self.view(spec, file, joined_on=self.flags.id)
            groups = self.groups(only.spec)
            chosen = ChosenRows(self._truth, only.rows(*groups))
            only.doubt_other_spellings(groups.keys, self.reading)
            return chosen
        finally:  # These views have all the rows.
            self.reading.views.pop(spec, None)
            self.reading.views.pop(only.spec, None)

    def _read_rows(self, specs: Specs) -> Matched:
        """Return the matrices of files that have a line for each row."""
        truth, models, train, exclude = specs
        key = self.flags.id
        products = [self._product(spec) for spec in models if self._item_files]
        if products:
            views = [product.as_view() for product in products]
            truth_file = self._truth_beside(truth, views[0].file)
            views.insert(0, self.view(truth, truth_file, joined_on=key))
        else:
            views = self._views_together(truth, models)
        train_view = self.view(train, self.open(train, "truth")) if train else None
        exclude_view = self._view_of_exclusions(exclude, views[0]) if exclude else None

        matcher = Matcher(self.flags, self.reading)
        labelled = matcher.with_labels(views, train_view)
        try:
            views = self._with_rows_paired(labelled)
        except ValueError as error:
            if advice := advice_if_long(views):
                raise ValueError(f"{error}{advice}") from None
            raise
        self._truth = views[0]
        for position, product in enumerate(products, 1):
            # The queries are put in order, and not their products, which are never held whole.
            views[position] = self.reading.record(product.as_view(views[position].row_order))
        views[1:] = [
            with_scores_chosen(views[0], model, self.flags, self.reading) for model in views[1:]
        ]
        matched = matcher.match(views)
        if train_view is not None:
            train_matrix = more_truth(train_view, matched.space, self.flags, self.reading)
            matched = replace(matched, train=train_matrix)
        if exclude_view is not None:
            excluded = exclusions(exclude_view, matched, views[1], self.flags, self.reading)
            matched = replace(matched, exclude=excluded)
        self.reading.remark_on_missing()
        return matched

    def _read_tags(self, specs: Specs) -> Matched:
        """Return the sequences of CoNLL files."""
        conll.refuse_other_flags(self.flags, train=specs.train, exclude=specs.exclude)
        truth = specs.truth
        read_truth = partial(self._conll, truth, "truth")
        files = {truth: self._keep((truth, TAGGING), read_truth)}
        for spec in specs.models:
            if spec not in files:
                files[spec] = self._conll(spec, "scores")
        path = os.path.realpath(split_spec(truth).path)
        is_model = path in map(os.path.realpath, self._models)
        matched = conll.match_conll(
            files, truth, specs.models, self.reading, truth_has_predictions=is_model
        )
        self._truth = self.reading.views[truth]
        return replace(
            matched,
            label_names=parse_names(self.flags.label_names),
            ignore_index=self.flags.ignore_index,
        )

    def _conll(self, spec: str, role: Role) -> conll.Conll:
        return conll.read_conll(self._source(split_spec(spec).path), self.flags, role)

    def _read_candidates(self, specs: Specs, queries: str) -> Matched:
        """Return the vectors of flat tables, with the query that `queries` gives each line."""
        if self._is_long or specs.train:
            raise ValueError(
                "With --queries, lines have no labels, so --long and --train cannot go with it. "
                "Choose one column of each file, as in FILE:TRUTH FILE:SCORE."
            )
        views = self._with_rows_paired(self._views_together(specs.truth, specs.models))
        self._truth = views[0]
        spec = self._spec_of_queries(queries, views)
        matched = candidates.match_lines(views, self.flags)
        if self.flags.lower_is_better is None:
            for model in views[1:]:
                direction.check_heading(model, model.columns[0])
        self._query_codes = None
        keys, self._query_codes = self._queries_of_lines(spec, views)
        exclude = candidates.values_of_lines(self.column(specs.exclude)) if specs.exclude else None
        of_lines = candidates.keys_of_lines(spec, keys, self._query_codes)
        return replace(matched, exclude=exclude, queries=of_lines)

    def _spec_of_queries(self, given: str, views: Sequence[FileView]) -> str:
        """Return `--queries` as a file. Those of a LibSVM file are in its `qid:` fields."""
        path = split_spec(views[0].name).path if given == QUERY_FIELD else given
        if os.path.isfile(path) and is_libsvm(self._source(path)):
            return f"{path}:{QUERY_FIELD}"
        return candidates.spec_of_queries(given, views)

    def _queries_of_lines(self, spec: str, views: Sequence[FileView]) -> GroupColumn:
        """Return each line's query, from a file that has those or the size of each query."""
        if split_spec(spec).chosen is None and self._only is None:
            file = self.open_without_header(spec)
            codes = candidates.queries_of_sizes(file, views[0].file.rows)
            if codes is not None:
                self.reading.note(f"The queries are runs of lines, whose sizes are in {spec}.")
                return GroupColumn(list(map(str, range(file.rows))), codes)
        queries = self.groups(spec)
        candidates.record_queries(self.reading.views[spec], views, self.reading)
        return queries

    def _first_lines(self, path: str, role: Role) -> list[str]:
        """Return the first lines of a file that could be rows. A folder has none."""
        if parquet_parts(path):
            return []
        skipped = for_role(self.flags.skip_lines, role)
        return conventions.first_lines(self._source(path), skipped)

    def _show_retrieval(self, truth: str, models: Sequence[str]) -> bool:
        """Return whether some file is one of retrieval, or the truth and a model are together."""
        if any(self.flags.separator) or self.flags.queries or self.flags.task == REGRESSION:
            return False
        if self._shows_retrieval(truth, "truth"):
            return True
        if self._item_files:
            is_whole_file = split_spec(truth).chosen is None
            return is_whole_file and conventions.could_be_qrels(self._first_lines(truth, "truth"))
        if any(self._shows_retrieval(model, "scores") for model in models):
            return True
        if split_spec(truth).chosen is not None:
            return False
        true_lines = self._first_lines(truth, "truth")
        runs = [self._first_lines(spec, "scores") for spec in models if not split_spec(spec).chosen]
        return any(conventions.are_qrels_and_run(true_lines, run) for run in runs)

    def _shows_retrieval(self, spec: str, role: Role) -> bool:
        """Return whether a file could be nothing but one of retrieval."""
        path, chosen = split_spec(spec)
        lines = self._first_lines(path, role)
        if conventions.show_trec(lines):
            return True
        if chosen is not None or parquet_parts(path):
            return False
        return conventions.show_beir(lines) or json_dicts.is_dict(self._source(path))

    def _looks_like_cafa(self, spec: str) -> bool:
        path = split_spec(spec).path
        return not parquet_parts(path) and is_cafa(self._source(path))

    def _read_long(self, specs: Specs) -> Matched:
        """Return the matrices of tables that have a line for each cell."""
        files = {specs.truth: self.open(specs.truth, "truth")}
        for spec in specs.models:
            if spec not in files and not self._item_files:
                files[spec] = self.open(spec, "scores")
        for further in (specs.train, specs.exclude):
            if further and further not in files:
                files[further] = self.open(further, "truth", may_be_pairs=True)
        job = LongJob(specs, files, self.flags, self.reading, is_retrieval=self._is_retrieval)
        if self._item_files:
            matched = job.match_products(list(map(self._product, specs.models)))
        else:
            matched = job.match_tables()
        # Further files are joined to the truth's distinct keys, and not to its lines.
        key_table = held_column(specs.truth, job.keys)
        self._truth = FileView(specs.truth, key_table, [0], RowKey(key_table, [0]))
        return matched

    def _product(self, spec: str) -> embeddings.Product:
        """Return the model whose queries are in the file `spec`."""
        files = self._item_files[spec]
        flags = self.flags
        queries = self._embeddings(spec, flags, flags.query_names)
        if flags.id and not self._is_long and queries.view.key is None:
            raise ValueError(f"{spec} has no column {flags.id!r:.60} to join its rows on.")
        bias_path, bias_column = split_spec(files.bias or "")
        if bias_column and bias_path == split_spec(files.items).path:
            flags = replace(flags, ignore_columns=[*flags.ignore_columns, bias_column])
        items = self._embeddings(files.items, flags, flags.label_names)
        bias = None
        if files.bias:
            file = self.open(files.bias, "scores")
            view = embeddings.view_of_embeddings(files.bias, file, self.flags, self.reading)
            bias = embeddings.read_bias(view, items)
        return embeddings.Product(queries=queries, items=items, bias=bias, cosine=flags.cosine)

    def _embeddings(
        self, spec: str, flags: Flags, names: Sequence[str] | None
    ) -> embeddings.Embeddings:
        """Return the vectors of a file. `names` are for its rows, if it has no key."""
        view = embeddings.view_of_embeddings(spec, self.open(spec, "scores"), flags, self.reading)
        path = split_spec(spec).path
        mapped = None if parquet_parts(path) else load_tensor(self._source(path))
        return embeddings.read_embeddings(view, mapped, names)

    def _truth_beside(self, spec: str, scores: File) -> File:
        """Open the truth, with whatever it leaves open decided by the shape of the scores."""
        truth = self.open(spec, "truth")
        if self.flags.id is not None:
            return truth
        truth = self._as_lists_if_they_are(spec, truth, scores, "truth")
        return rows.with_rows_of(scores, truth, self.flags.label_names, self.reading)

    def _open_together(self, truth_spec: str, specs: Sequence[str]) -> list[File]:
        """Open the truth and the models, so that each decides what the others leave open."""
        true_tensor = self._keep((truth_spec, "tensor"), partial(self._tensor, truth_spec))
        truth = self.open(truth_spec, "truth") if true_tensor is None else None
        models = []
        for spec in specs:
            tensor = self._tensor(spec)
            if true_tensor is not None and tensor is not None:
                truth, scores = self._flattened(truth_spec, true_tensor, spec, tensor)
            else:
                has_tensor = true_tensor is not None or tensor is not None
                if has_tensor and self.flags.label_axis not in (None, 1, -1):
                    raise ValueError("With this --label-axis, both files must be .npy.")
                truth = truth or self._file_of(truth_spec, true_tensor, "truth")
                scores = self._file_of(spec, tensor, "scores")
            if self.flags.id is None:
                truth = self._as_lists_if_they_are(truth_spec, truth, scores, "truth")
                scores = self._as_lists_if_they_are(spec, scores, truth, "scores")
                label_names = self.flags.label_names
                truth, scores = rows.decide_rows(truth, scores, label_names, self.reading)
            if truth.width == 1:
                rows.check_decimal_commas(scores)
            models.append(scores)
        assert truth is not None
        return [truth, *models]

    def _tensor(self, spec: str) -> Array | None:
        """Return the array of a `.npy` file, if the flags are such that Python would flatten it."""
        path, chosen = split_spec(spec)
        may_flatten = self.flags.label_axis is not None or self.flags.task in (BINARY, MULTICLASS)
        if not may_flatten or parquet_parts(path):
            return None
        tensor = load_tensor(self._source(path))
        if tensor is not None:
            is_vector = tensor.shape[1:] in ((), (1,))
            refuse_column(path, chosen, "one array", own="0" if is_vector else None)
        return tensor

    def _file_of(self, spec: str, tensor: Array | None, role: Role) -> File:
        if tensor is None:
            return self.open(spec, role)
        return file_of_array(split_spec(spec).path, tensor)

    def _flattened(
        self, truth_spec: str, truth: Array, spec: str, scores: Array
    ) -> tuple[File, File]:
        """Return two tensors as files of rows, flattened as they are in Python."""
        options = parse_options(
            task=self.flags.task,
            label_axis=self.flags.label_axis,
            ignore_index=self.flags.ignore_index,
            num_classes=self.flags.num_classes,
        )
        true_rows, score_rows, _ = flattened(truth, scores, options)
        return (
            file_of_array(split_spec(truth_spec).path, true_rows),
            file_of_array(split_spec(spec).path, score_rows),
        )

    def _as_lists_if_they_are(self, spec: str, file: File, other: File, role: Role) -> File:
        """Return a text table as one column, if a flag or its cells say that it holds labels."""
        said = for_role(self.flags.cells, role)
        if (
            split_spec(spec).chosen is not None
            or said == "numbers"
            or self.flags.task == REGRESSION
        ):
            return file
        store = text_store(file)
        if said and store and not file.names and not store.hints.separator:
            return as_one_column(file)
        return rows.as_lists_if_likely(file, other, self.flags)

    def _view_of_exclusions(self, spec: str, truth: FileView) -> FileView:
        """Return the view of the excluded cells, joined to the truth if the file has the key."""
        file = self.open(spec)
        key = self.flags.id
        if key is None or file.names is None or find_key(file, key) is None:
            self._refuse_only("an --exclude that lacks the key of --id")
            return self.view(spec, file)
        view = self._view_of_rows(spec, file, joined_on=key)
        return self.reading.record(view, row_order=rows.join(truth, view, may_have_more=True))

    def _with_rows_paired(self, views: list[FileView]) -> list[FileView]:
        """Return the truth and the models, each with its row for each row of the truth."""
        truth, *models = views
        if self.flags.id is not None:
            self.reading.rows_matched_by = "key"
            joined = [
                self.reading.record(model, row_order=rows.join(truth, model)) for model in models
            ]
            return [truth, *joined]
        self.reading.rows_matched_by = "position"
        for position, model in enumerate(models):
            rows.check_same_rows(truth, model)
            if position:  # The models may have keys although the truth has none.
                rows.check_same_order(models[0], model)
        return views

    # Submissions that are read one at a time.

    @property
    def is_long(self) -> bool:
        """Whether the files of the last `read` were taken for long tables."""
        return self._is_long

    @property
    def splits_truth_at_spaces(self) -> bool:
        """Whether the last `read` took the spaces in the truth's cells to separate labels."""
        truth = self.reading.views[self._last_truth.name]
        return truth.is_split and truth.label_separator == SPACES

    def breach_of_terms(self, spec: str, task: Task, labels: int) -> str | None:
        """Return why the model just read has another task or other labels than a contest fixes.

        One that makes other rows of the truth is refused.
        """
        if self.flags.task == TAGGING:
            return None
        truth = self.reading.views[self._last_truth.name]
        terms.check_header(spec, truth)
        key = (truth.name, "task", truth.file.rows, truth.width, truth.cells)
        fixed = self._keep(key, partial(terms.task_of_truth, truth, self.flags))
        return terms.breach(spec, task, labels, fixed, self.flags)

    def order_conflict(self, spec: str) -> rows.OrderConflict | None:
        """Return how the model just read contradicts an earlier one's order of rows or columns."""
        view = self.reading.views[spec]
        truth = self._last_truth
        conflict = None if self.flags.id else self._orders.conflict_of_rows(truth, view)
        is_by_position = self.reading.labels_matched_by == "position"
        if conflict is None and is_by_position and self.flags.match_labels is None:
            conflict = self._orders.conflict_of_columns(truth, view)
        return conflict

    def forget(self, spec: str) -> None:
        """Free the memory of a model's file."""
        self.reading.views.pop(spec, None)

    # Files with a value for each row of the truth.

    @property
    def _last_truth(self) -> FileView:
        assert self._truth is not None
        return self._truth

    def column(self, spec: str) -> FileView:
        """Return the view of one column with a value for each row, such as a weight or a group."""
        truth = self._last_truth
        file = self.open(spec)
        key_name = self.flags.id
        if self._is_long and not (key_name and find_key(file, key_name)):
            key_name = "0"
        key = None if key_name is None else find_key(file, key_name)
        if key is None or file.width <= len(key.columns):
            key_name = None
            whole_truth = truth if self._chosen is None else self._chosen.whole_truth
            file = rows.with_rows_of(whole_truth.file, file, None, self.reading)

        recorded_truth = self.reading.views[truth.name]
        view = self._view_of_rows(spec, file, joined_on=key_name)
        if view.width != 1:
            has = f": {listed(view.names)}" if view.names else ""
            raise ValueError(f"{spec} has {view.width} columns{has}. Choose one with FILE:COLUMN.")
        if key_name is None:
            rows.check_same_rows(truth, view)
        else:
            view = self.reading.record(view, row_order=rows.join(truth, view, may_have_more=True))
        self.reading.record(recorded_truth)  # The column may have been given by the same name.
        return view

    def weights(self, spec: str) -> Matrix:
        """Return the weight of each row."""
        view = self.column(spec)
        weights = rows.in_row_order(view.numbers(), view.row_order)
        return origins.with_origin_of_weights(weights, view)

    def groups(self, spec: str) -> GroupColumn:
        """Return the group of each row.

        Groups are text, so 01 is not 1. They are sorted as numbers if all are numbers. Seeded
        resamples of groups depend on that order.
        """
        view = self.column(spec)
        cells = view.text()(0, view.file.rows)
        if view.row_order is not None:
            cells = cells[view.row_order]
        texts = cells.tolist()
        keys = sorted(set(texts))
        numbers = [number(key) for key in keys]
        if None not in numbers:
            keys = [keys[position] for position in np.argsort(np.array(numbers), kind="stable")]
        code_of = {key: code for code, key in enumerate(keys)}
        codes = np.fromiter(map(code_of.__getitem__, texts), np.int32, len(texts))
        if self._query_codes is not None:
            candidates.check_one_value_a_query(view, codes, self._query_codes)
        return GroupColumn(keys, codes)

    def row_keys(self) -> tuple[str | None, list[str]] | None:
        """Return the heading of the truth's key and each row's key, or None if it has none."""
        key = self._last_truth.key
        if key is None:
            return None
        return key.name, key.texts()

    def row_indices(self, spec: str) -> Array:
        """Return a file's resamples, with one on each row, as whole numbers."""
        view = self.view(spec, self.open(spec))
        indices = as_dense(view.numbers(), spec).reshape(view.file.rows, -1)
        is_index = (abs(indices) < LARGEST_EXACT) & (indices == np.floor(indices))
        if not is_index.all():
            row, column = np.argwhere(~is_index)[0].tolist()
            location = view.locate(row, column)
            raise ValueError(f"{spec} must hold row indices, but has none at {location}.")
        return indices.astype(np.int64)

    # Faults that a call finds in the matrices.

    def describe(self, error: CellError, spec: str, *, is_weight: bool, may_omit: bool) -> str:
        """Return the message for a bad cell of a matrix, with where the file `spec` has it.

        Unless the file `may_omit` its missing values, leaving them out is not advised.
        """
        view = self.reading.views.get(spec)
        if isinstance(error, MissingValueError) and not may_omit:
            error.remedy = "Give a prediction there, since all models are ranked on the same rows."
        remedy = for_command(error.remedy)
        if view is None or view.factors:
            return for_command(str(error))
        if view.cells == "long":
            (key,) = self._last_truth.text()(error.row, error.row + 1)
            return f"{spec} has {error.found} for the key {key!r:.60}. {remedy}"

        location = view.locate(error.row, error.column)
        is_truth = spec == self._last_truth.name and not is_weight
        if is_truth and view.holds_vectors and not isinstance(error, MissingValueError):
            return (
                f"{spec} has {error.found} at {location}, where a vector of truth needs 0 or 1. If "
                "the cells are lists of ids, pass --cells lists,auto. If it marks a cell to leave "
                "out, pass it as --ignore-index."
            )
        has_class_ids = self.flags.task == MULTICLASS and not is_weight
        has_classes = (
            view.is_table and view.width == 1 and (has_class_ids or view.cells == "classes")
        )
        if isinstance(error, MissingValueError) and has_classes:
            row = view.file_row(error.row)
            (cell,) = view.text()(row, row + 1)
            if cell and cell.lower() in MISSING:
                if may_omit:
                    remedy = (
                        "If it is a missing value, pass --nan-policy omit to leave such rows out."
                    )
                return (
                    f"{spec} has {cell!r} at {location}. If that is a class, pass --not-missing "
                    f"{shlex.quote(cell)}. {remedy}"
                )
            if not cell and not is_truth:
                if may_omit:
                    remedy = "--nan-policy omit leaves them out, which flatters the model."
                return (
                    f"{spec} has no prediction at {location}. To count such rows as wrong, pass "
                    f"--cells classes,lists. {remedy}"
                )
        return f"{spec} has {error.found} at {location}. {remedy}"
