"""The layouts that the field of retrieval has agreed on: TREC's, BEIR's, MS MARCO's, and dicts.

They are long tables, and two questions are asked of them. The first lines of a job's files say
whether they are long, although no flag says so. `convention_of` then says of each table, by itself,
which columns are the query, the document and the value. So any two of these layouts can be paired.
A table that fits none is left to the rules of all long tables.
"""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from fastmetrics._files import json_dicts
from fastmetrics._files.cells import is_number, is_text, tokens
from fastmetrics._files.file import TableFile
from fastmetrics._files.lines import LINE_FEED, Source
from fastmetrics._files.reading import Convention
from fastmetrics._inputs.names import fold

QRELS = Convention("TREC qrels", (0, 2, 3), is_graded=True)
RUN = Convention("TREC run", (0, 2, 4))
# ColBERT adds a score to MS MARCO's query, passage and rank.
SCORED_RANKING = Convention("ranking with scores", (0, 1, 3))
BEIR = Convention("BEIR qrels", (0, 1, 2), is_graded=True)
DICT = Convention("JSON dict", (0, 1, 2), is_graded=True)
LISTS = Convention("JSON dict of lists", (0, 1))

_BEIR_HEADINGS = ("query-id", "corpus-id", "score")
# What TREC's unused second field has, and what people call it if they add a header.
_ITERATIONS = {"0", "Q0"}
_ITERATION_HEADINGS = {"q0", "iter", "iteration"}
_QRELS_FIELDS = 4
_RUN_FIELDS = 6

_SAMPLE_BYTES = 1 << 12
# A title ends in a blank line among this many, and has more than this many lines below it.
_TITLE_LINES = 4
_QRELS_LINE = re.compile(r"\S+\s+Q?0\s+\S+\s+-?\d+(\.\d+)?(\s.*)?")
_PLAIN_QRELS_LINE = re.compile(r"\S+\s+Q?0\s+\S+\s+-?\d+(\.\d+)?(\s+#.*)?")
_RUN_LINE = re.compile(r"\S+\s+[Qq]0\s+\S+\s+\d+(\.0)?\s+\S+(\s.*)?")
# trec_eval ignores a run's second field, so some tasks keep a code such as NF there.
_CODED_RUN_LINE = re.compile(r"\S+\s+([A-Za-z]\S*|0)\s+\S+\s+\d+\s+[-+.\deE]+\s+\S+(\s.*)?")
_RANK = re.compile(r"\d+(\.0+)?")
_PAIR_LINE = re.compile(r"[^\s,;]+\s+\S+")
# A sixth field that is a number may be the score, after a document's name with a space in it.
_RUN_LINE_WITH_MORE = re.compile(
    rb"(?m)^([ \t]*+(?:\S++[ \t]++){5}(?![-+.\deE]++\s)\S++)[ \t]++\S.*"
)


# What do a file's first lines show?


def first_lines(source: Source, skipped: int | None) -> list[str]:
    """Return the first lines below the `skipped` ones that are no title, blank or comment."""
    head = source.head(_SAMPLE_BYTES).decode("utf-8-sig", "replace").splitlines()[skipped:]
    if len(head) > 1:
        head.pop()  # The last line may be cut.
    lines = [line.strip() for line in head]
    if "" in lines[:_TITLE_LINES]:
        below_title = lines[lines.index("") :]
        if sum(map(bool, below_title)) > _TITLE_LINES:
            lines = below_title
    return [line for line in lines if line and not line.startswith(("#", "```"))]


def _all_match(pattern: re.Pattern[str], lines: Sequence[str]) -> bool:
    return bool(lines) and all(map(pattern.fullmatch, lines))


def show_trec(lines: Sequence[str]) -> bool:
    """Return whether lines are a TREC run, or qrels that could not be a matrix of numbers."""
    if _all_match(_RUN_LINE, lines):
        return True
    has_text = any(not is_number(field) for line in lines for field in line.split()[1:3])
    return has_text and _all_match(_PLAIN_QRELS_LINE, lines)


def show_beir(lines: Sequence[str]) -> bool:
    """Return whether lines start with the header of BEIR's qrels."""
    return bool(lines) and set(map(fold, tokens(lines[0]))) >= set(_BEIR_HEADINGS)


def could_be_qrels(lines: Sequence[str]) -> bool:
    """Return whether lines have the form of qrels, and are not just a matrix of 0 and 1."""
    return _all_match(_QRELS_LINE, lines) and not {line.split()[2] for line in lines} <= {"0", "1"}


def are_qrels_and_run(truth: Sequence[str], scores: Sequence[str]) -> bool:
    """Return whether two files' lines are qrels and a run, although neither shows it alone."""
    if _all_match(_PLAIN_QRELS_LINE, truth) and _all_match(_CODED_RUN_LINE, scores):
        return True
    rows = [tokens(line) for line in scores]
    if not could_be_qrels(truth) or {len(row) for row in rows} not in ({3}, {4}):
        return False
    return _could_be_ranks([row[0] for row in rows], [row[2] for row in rows])


def _could_be_ranks(keys: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether cells are whole numbers that rise wherever a line has the last one's key."""
    if not all(map(_RANK.fullmatch, cells)):
        return False
    lines = zip(keys, map(float, cells), strict=True)
    rises = [
        rank < next_rank
        for (key, rank), (next_key, next_rank) in itertools.pairwise(lines)
        if key == next_key
    ]
    return bool(rises) and all(rises)


def as_trec(source: Source, lines: Sequence[str], *, may_be_pairs: bool) -> Source | None:
    """Return a file to be split at white space, without quotes or a header, if it is TREC's.

    If it `may_be_pairs`, it may also have just a query and a document on each line.
    """
    if not source.quotes:
        source = source.without_quotes()
    if _all_match(_RUN_LINE, lines) or _all_match(_CODED_RUN_LINE, lines):
        return source.edited(_without_extra_fields)
    if _all_match(_QRELS_LINE, lines) or (may_be_pairs and _all_match(_PAIR_LINE, lines)):
        return source
    return None


def _without_extra_fields(chunk: bytes) -> bytes:
    """Return a run's lines without any text after the sixth field, which trec_eval ignores."""
    codes = np.frombuffer(chunk, np.uint8)
    is_space = codes <= ord(" ")
    fields = np.count_nonzero(is_space[1:] > is_space[:-1])
    # Counting is many times as quick as the pattern. Blank lines have no fields to count.
    filled_lines = np.count_nonzero((codes[1:] == LINE_FEED) & (codes[:-1] != LINE_FEED))
    if fields == _RUN_FIELDS * filled_lines:
        return chunk
    return _RUN_LINE_WITH_MORE.sub(rb"\1", chunk)


# Which convention does one table follow?


def convention_of(file: TableFile, *, is_scores: bool, beside_retrieval: bool) -> Convention | None:
    """Return the convention that a long table follows, if any.

    Layouts that other tables could have by chance count only `beside_retrieval`, which says that
    the job's files have already shown their field.
    """
    if isinstance(file.store, json_dicts.HeldDict):
        return DICT if file.width == len(DICT.columns) else LISTS
    headings = [fold(name) for name in file.names or ()]
    if set(_BEIR_HEADINGS) <= set(headings):
        return BEIR._replace(columns=tuple(map(headings.index, _BEIR_HEADINGS)))
    if file.width < _QRELS_FIELDS or (headings and headings[1] not in _ITERATION_HEADINGS):
        return None

    keys, second, third, fourth = map(file.sample, range(_QRELS_FIELDS))
    extra = [file.sample(column) for column in range(_QRELS_FIELDS, file.width)]
    # Some tasks keep a code there, a round of judging or a subtopic. Documents vary more.
    has_code = beside_retrieval and len(set(second)) < max(2, len(set(third)))
    has_iteration = has_code or set(map(str.upper, second)) <= _ITERATIONS
    if beside_retrieval and file.width == _RUN_FIELDS and not is_text(extra[0]):
        return RUN if has_iteration or is_text(second) else None
    if is_scores and file.width == _QRELS_FIELDS and not set(second) <= _ITERATIONS:
        return SCORED_RANKING if beside_retrieval and _could_be_ranks(keys, third) else None
    if not has_iteration:
        return None
    if all(map(is_text, extra)):  # A further number could be the grade, as it is for sample_eval.
        return None if is_text(fourth) else QRELS
    is_run = is_scores and file.width <= _RUN_FIELDS and is_text(second)
    return RUN if is_run else None
