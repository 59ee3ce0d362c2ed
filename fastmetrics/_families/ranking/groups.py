"""The rankings of many small groups, made all at once."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastmetrics._engine.grouping import by_owner
from fastmetrics._engine.pieces import Piece, pieces_of
from fastmetrics._engine.totals import Results
from fastmetrics._families.ranking.comparable import comparable, in_scope
from fastmetrics._families.ranking.formulas import POOLED, Ranking
from fastmetrics._families.ranking.kept import join
from fastmetrics._families.ranking.outlines import Outlines
from fastmetrics._families.ranking.short import count_each_series, rank_each_series
from fastmetrics._families.ranking.summary import summarize
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.options import parse_options
from fastmetrics._support.types import Array

SMALL_GROUP = 2048  # rows, on average


class SmallGroups:
    """Keeps a copy of the dense cells, which have no weights."""

    def __init__(self, batch: Batch, groups: int, scopes: frozenset[str]) -> None:
        self._batch, self._groups, self._scopes = batch, groups, scopes
        self._chunks: list[tuple[Cells, Array]] = []

    def add(self, piece: Piece, groups: Array) -> None:
        for run in pieces_of(piece.batch, piece.block, len(piece.block)):
            if len(run.cells):
                ((cells, _),) = comparable(
                    run.checked_cells(), piece.batch.target, piece.batch.options
                )
                self._chunks.append(
                    (join([cells]), groups[run.rows.numbers - piece.block.first_row])
                )

    def results(self) -> list[Results]:
        of_each = zip(*map(self._rankings, self._scopes), strict=True)
        return [dict(zip(self._scopes, rankings, strict=True)) for rankings in of_each]

    def _rankings(self, scope: str) -> Iterator[Ranking]:
        labels, threads = self._batch.scores.columns, self._batch.options.threads
        width, layout = 1 if scope == POOLED else labels, self._batch.space
        columns = np.arange(labels, dtype=np.int32) % width
        truth = [(np.empty(0, np.int32), np.empty(0, np.uint8))]
        scores = [(np.empty(0, np.int32), np.empty(0, np.float32))]
        for cells, groups in self._chunks:
            series = (groups[:, np.newaxis] * width + columns).ravel()
            counted = in_scope(cells, scope, layout)
            truth.append((series, counted.truth))
            scores.append((series, counted.scores))
        (indptr, true), (_, values) = (
            by_owner(side, self._groups * width, threads) for side in (truth, scores)
        )
        all_of = Ranking.of(
            rank_each_series(Cells(true, values, None, 1, 0, None, indptr), True, threads)
        )
        by_group = (array.reshape(-1, 1, width) for array in all_of.metrics.values())
        each = zip(all_of.support.reshape(-1, width), *by_group, strict=True)
        edges, places = indptr[::width].tolist(), range(0, len(indptr), width)
        for (support, auc, precision), start, stop, place in zip(
            each, edges, edges[1:], places, strict=False
        ):
            outlines = partial(
                _outlines, true[start:stop], values[start:stop], indptr[place : place + width + 1]
            )
            yield Ranking(support, {"roc_auc": auc, "average_precision": precision}, True, outlines)


def _outlines(truth: Array, scores: Array, indptr: Array) -> Outlines:
    cells = Cells(truth, scores, None, 1, 0, None, indptr - indptr[0])
    return summarize(*count_each_series(cells, 1), parse_options(threads=1)).outlines()
