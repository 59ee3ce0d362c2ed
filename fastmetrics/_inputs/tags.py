"""The tagging task: what a tag means, which tokens count, and the batch of two sides of tags.

A tag is `O`, or a prefix and a type, as in `B-PER`. One rule reads the IOB, IOBES and BILOU schemes
alike, so none has to be named or guessed. The labels of the task are the types. A row is a whole
sequence, so weights, slices and resamples need nothing of this module.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, NoReturn, Self

import numpy as np

from fastmetrics._inputs.batch import Batch, ColumnMatch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.conflicts import Fact, refuse_conflicts
from fastmetrics._inputs.conversion import CellList, Conversion
from fastmetrics._inputs.faults import Search, weight_faults
from fastmetrics._inputs.findings import WEIGHTED, Form
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix, Rows
from fastmetrics._inputs.names import sorted_names
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._inputs.sequences import NAN_ID, NEEDS_SEQUENCES
from fastmetrics._inputs.tag_names import OUTSIDE, PREFIXES, split_tag
from fastmetrics._inputs.target import Converted, Decision, LeftOut, Target
from fastmetrics._support.arrays import offsets
from fastmetrics._support.errors import CellError, InputError, option
from fastmetrics._support.types import TAGGING, Array, Data

SCHEMES = (
    "A tag is O, or one of B-, I-, E-, S-, L- and U- before a type, as in B-PER (the IOB, IOBES "
    "and BILOU schemes)."
)
# What stands for the prefix of `O`, and for that of a name which is no tag.
PREFIX_OF_OUTSIDE = len(PREFIXES)
_NO_TAG = -1
# By a prefix's number: whether it always starts an entity, and whether it always ends one.
_STARTS = np.array([prefix in "BSU" for prefix in PREFIXES + OUTSIDE])
_ENDS = np.array([prefix in "ESLU" for prefix in PREFIXES + OUTSIDE])
_TAGS_LISTED = 12


class Tags(NamedTuple):
    """The tags of some tokens: each one's position in PREFIXES, and the column of its type."""

    prefixes: Array
    types: Array


def entities_of(tags: Tags, starts: Array) -> tuple[Array, Array]:
    """Return the first token of each entity, and the token after its last.

    The tokens are cut into runs wherever an entity must start or end, and at each of the sequences'
    `starts`. The entities are the runs that have a type.
    """
    is_cut = np.ones(len(tags.types) + 1, bool)
    is_cut[1:-1] = tags.types[1:] != tags.types[:-1]
    is_cut[:-1] |= _STARTS[tags.prefixes]
    is_cut[1:] |= _ENDS[tags.prefixes]
    is_cut[starts] = True
    cuts = np.flatnonzero(is_cut)
    runs = np.flatnonzero(tags.prefixes[cuts[:-1]] != PREFIX_OF_OUTSIDE)
    return cuts[runs], cuts[runs + 1]


class Tokens(NamedTuple):
    """The tokens of a block that count, end to end, and where each sequence `starts` among them."""

    true: Tags
    predicted: Tags
    starts: Array

    def rows_of(self, tokens: Array) -> Array:
        """Return the block's row for each of the tokens at these positions."""
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))[tokens]


@dataclass(frozen=True)
class TagTarget(Target):
    """Truth that has a sequence of tags in each row. Its statistics read `tokens`, and no cells.

    Attributes
    ----------
    names, tags
        The name of each id of its batch, and what that means.
    """

    decision = Decision.ARG_MAX

    names: tuple[str, ...] = field(default=(), compare=False)
    tags: Tags | None = field(default=None, compare=False)

    def tokens(self, block: Block, batch: Batch) -> Tokens:
        """Return the tokens of a block that are not ignored, or refuse its first fault."""
        for fault in weight_faults(block.weights):
            row = block.first_row + fault.row
            raise CellError(fault.argument, row, None, fault.found, fault.remedy)
        true_ids, starts = _end_to_end(block.truth)
        predicted_ids, predicted_starts = _end_to_end(block.scores)
        if not np.array_equal(starts, predicted_starts):
            _refuse_lengths(np.diff(starts), np.diff(predicted_starts), block, batch)

        kept = np.flatnonzero(~self._is_ignored(true_ids)) if self.ignored else None
        sides = []
        for ids, side in (true_ids, batch.truth), (predicted_ids, batch.scores):
            tags = self._tags_of(ids if kept is None else ids[kept])
            if tags.prefixes.min(initial=0) == _NO_TAG:
                first = int(tags.prefixes.argmin())
                token = first if kept is None else int(kept[first])
                row = int(starts.searchsorted(token, "right")) - 1
                location = f"token {token - starts[row]} of sequence {block.first_row + row}"
                self._refuse_id(ids[token].item(), side, location, is_truth=side is batch.truth)
            sides.append(tags)
        return Tokens(sides[0], sides[1], starts if kept is None else kept.searchsorted(starts))

    def rows_of_entities(self, block: Block, batch: Batch) -> Array:
        """Return the block's row for each true entity, unless that row has a weight of 0."""
        tokens = self.tokens(block, batch)
        firsts, _ = entities_of(tokens.true, tokens.starts)
        rows = tokens.rows_of(firsts)
        return rows if block.weights is None else rows[block.weights[rows] > 0]

    def _tags_of(self, ids: Array) -> Tags:
        """Return the tags of some ids. The last entry of `tags` is for whatever is no id."""
        assert self.tags is not None
        count = len(self.names)
        if ids.dtype.kind == "f":
            ids = np.where(ids == np.floor(ids), ids, count)
        if len(ids) and (ids.min() < 0 or ids.max() > count):
            ids = np.where((ids >= 0) & (ids < count), ids, np.int64(count))
        ids = ids.astype(np.intp, copy=False)
        return Tags(self.tags.prefixes[ids], self.tags.types[ids])

    def _refuse_id(self, id_: float, side: Matrix, location: str, *, is_truth: bool) -> NoReturn:
        """Raise the error of a token whose id stands for no tag."""
        if id_ == NAN_ID or id_ != id_:
            raise ValueError(f"{side.argument} has NaN at {location}.")
        if id_ in range(len(self.names)):
            problem = f"{side.argument} has {self.names[int(id_)]!r:.60} at {location}. {SCHEMES}"
        else:
            problem = (
                f"{side.argument} has {id_} at {location}, but the ids of the tags are the whole "
                f"numbers from 0 to {len(self.names) - 1}."
            )
        if is_truth and side.vocabulary is None:
            raise InputError(
                problem, " To skip such tokens, pass ", option("ignore_index", id_), "."
            )
        raise ValueError(problem)

    @property
    def leaves_out_rows(self) -> bool:
        """False, since what is left out is a token."""
        return False

    def left_out(self, as_read: Block, block: Block) -> dict[str, LeftOut]:
        """Return how many tokens of each sequence are ignored."""
        ids, starts = _end_to_end(block.truth)
        ignored = np.flatnonzero(self._is_ignored(ids))
        return {"ignored": np.diff(ignored.searchsorted(starts))}

    def facts(self, truth: Matrix, scores: Matrix) -> dict[str, str]:
        """Return the task, for the table of conflicts."""
        return {self.task: ""}

    def ignored_labels(self, width: int | None) -> tuple[int, ...]:
        """Return no label, since an ignored value is that of a token."""
        return ()

    def among(self, columns: Array) -> Self:
        """Refuse, since a batch of tags is never cut down to some types."""
        raise NotImplementedError

    def needs_softmax(self, from_logits: bool) -> bool:
        """Return False, since only the best tags are left of any logits."""
        return False

    def is_copied(self, truth: Matrix, scores: Matrix) -> bool:
        """Return True, since `tokens` has arrays as long as its block."""
        return True

    def hidden_by(self, mask: Array) -> Array:
        """Refuse, since masked tags are not accepted."""
        raise NotImplementedError

    def without(self, block: Block, cells: CellList) -> Block:
        """Refuse, since tags cannot go with `exclude`."""
        raise NotImplementedError

    def never_chosen(self, cells: Cells) -> Array | None:
        """Return None, since nothing is excluded."""
        return None

    def faults(self, search: Search) -> Iterator[CellError]:
        """Yield nothing, since `tokens` finds the faults."""
        yield from ()

    def is_read_in_place(self, block: Block) -> bool:
        """Return False, since tags have no cells."""
        return False

    def to_cells(self, block: Block, how: Conversion) -> Converted:
        """Refuse, since no statistic that reads cells accepts tags."""
        raise NotImplementedError


def _end_to_end(rows: Rows) -> tuple[Array, Array]:
    """Return the ids of all the tokens, and where each sequence starts and the last one stops."""
    if isinstance(rows, Csr):
        return rows.data, rows.indptr
    return widen(rows).ravel(), offsets(np.full(len(rows), rows.shape[1]))


def _refuse_lengths(true: Array, predicted: Array, block: Block, batch: Batch) -> NoReturn:
    """Raise the error of the first sequence whose `true` and `predicted` lengths differ."""
    row = int((true != predicted).argmax())
    raise ValueError(
        f"Sequence {block.first_row + row} has length {true[row]} in {batch.truth.argument}, and "
        f"{predicted[row]} in {batch.scores.argument}. Each token needs a tag on both sides."
    )


# The batch.


def refuse_beside_tags(options: Options, *, exclude: Data, queries: Data) -> None:
    """Refuse the arguments of a call that mean nothing for sequences of tags."""
    holds = {
        TAGGING: True,
        Fact.READS_TAGS: True,  # Whether the metrics do is asked once there is a plan.
        Fact.EXCLUDE: exclude is not None,
        Fact.QUERIES: queries is not None,
        Fact.GRADES: options.min_grade is not None,
        Fact.OMITS_NAN: options.omit_nan,
    }
    refuse_conflicts({fact: "" for fact, is_true in holds.items() if is_true})


def batch_of_tags(truth: Matrix, scores: Matrix, weights: Matrix | None, options: Options) -> Batch:
    """Return the batch of two sides that `as_sequences` has made, with the same ids on both."""
    for side in truth, scores:
        if side.is_vector or (side.from_file and side.from_file.options.get("task") != TAGGING):
            raise ValueError(f"{side.argument} {NEEDS_SEQUENCES}")
    names = _names_of_ids(truth, scores, options)
    space = _space_of(names, options)
    target = TagTarget(TAGGING, options.ignore_index, names=names, tags=_meanings(names, space))
    batch = Batch(
        truth=target.with_one_marker(_with_ids_of(truth, names)),
        scores=_with_ids_of(scores, names),
        weights=weights,
        exclude=None,
        options=options,
        target=target,
        space=space,
        match=ColumnMatch(has_plain_scores=False, forms=(_form_of(truth, scores, weights),)),
    )
    return batch


def _names_of_ids(truth: Matrix, scores: Matrix, options: Options) -> tuple[str, ...]:
    """Return the name of each id: `label_names`, or else the names that the sides have."""
    names = options.label_names
    if names is not None:
        if options.num_classes not in (None, len(names)):
            raise InputError(option("num_classes"), f" must be {len(names)}, the number of tags.")
        return names
    for side in truth, scores:
        if side.vocabulary is None:
            raise InputError(
                f"{side.argument} holds numbers. Pass the tag of each id as ",
                option("label_names"),
                ".",
            )
    if options.num_classes or max(options.ignore_index, default=-1) >= 0:
        given = option("num_classes" if options.num_classes else "ignore_index")
        raise InputError(given, " is about the tags' ids, so it needs ", option("label_names"), ".")
    return sorted_names([*(truth.vocabulary or ()), *(scores.vocabulary or ())])


def _space_of(names: Sequence[str], options: Options) -> LabelSpace:
    """Return the space of the types of these tags. Without `label_names`, more may come."""
    chosen = options.labels
    if chosen is not None and len(chosen.ids):
        raise InputError(option("labels"), " chooses types of entity by name, such as 'PER'.")
    types = [type_ for _, type_ in filter(None, map(split_tag, names))]
    is_open = options.label_names is None
    if is_open and chosen is not None:
        types += chosen.names
    if not types and is_open:
        return LabelSpace(width=1, is_open=True, spare=1)
    if not types:
        raise InputError(option("label_names"), f" is {_listed(names)}. {SCHEMES}")
    distinct = sorted_names(types)
    space = LabelSpace(len(distinct), distinct, chosen=chosen, is_open=is_open)
    space.check_choice()
    return space


def _meanings(names: Sequence[str], space: LabelSpace) -> Tags:
    """Return the tag of each name, and after them one more that is no tag."""
    columns = {type_: column for column, type_ in enumerate(space.names or ())}
    prefixes = np.full(len(names) + 1, _NO_TAG, np.int8)
    types = np.full(len(names) + 1, -1, np.int32)
    for id_, name in enumerate(names):
        parts = split_tag(name)
        if name == OUTSIDE:
            prefixes[id_] = PREFIX_OF_OUTSIDE
        elif parts is not None:
            prefix, type_ = parts
            prefixes[id_] = PREFIXES.index(prefix)
            types[id_] = columns[type_]
    return Tags(prefixes, types)


def _with_ids_of(side: Matrix, names: Sequence[str]) -> Matrix:
    """Return a side whose ids are positions among these names."""
    if side.vocabulary is None:
        return side
    positions = {name: id_ for id_, name in enumerate(names)}
    for name in side.vocabulary:
        if name not in positions:
            raise InputError(
                f"{side.argument} has the tag {name!r:.60}, which is not among ",
                option("label_names"),
                f": {_listed(names)}.",
            )
    ids = np.array([positions[name] for name in side.vocabulary], np.intp)
    return side.mapped(partial(np.take, ids))


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.40}" for name in names[:_TAGS_LISTED])
    return f"{shown} …" if len(names) > _TAGS_LISTED else shown


def _form_of(truth: Matrix, scores: Matrix, weights: Matrix | None) -> Form:
    """Return how the sides were given, for the reading."""
    origins = [side.origin for side in (truth, scores) if side.origin is not None]
    details = [origin.source for origin in origins]
    if weights is not None:
        details.append(WEIGHTED)
    return Form(
        truth="tag ids" if truth.vocabulary is None else "tags",
        scores="tag ids, or the arg-max of logits" if scores.vocabulary is None else "tags",
        details=tuple(details),
        remarks=tuple(remark for origin in origins for remark in origin.remarks),
    )
