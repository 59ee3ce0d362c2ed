"""One pass over memory for several statistics, whose kernels then share each tile of a piece."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from fastmetrics._engine.pieces import Piece
from fastmetrics._inputs.rows import Csr
from fastmetrics._jit.launcher import Call
from fastmetrics._jit.together import run_together

# A smaller piece stays in the last cache from one kernel to the next.
LEAST_STAGED_BYTES = 1 << 23
# A tile has about so many bytes of scores, but enough rows to be worth each kernel's start and end.
TILE_BYTES = 1 << 19
_FEWEST_TILE_ROWS = 64


class Stage(NamedTuple):
    """A kernel's call for all the rows of a piece, and what must follow, given its fault flags.

    `cost` is the kernel's time for a cell that is in the cache, where counting takes 1.
    """

    call: Call
    finish: Callable[[int], None]
    cost: float


@runtime_checkable
class Stages(Protocol):
    """An accumulator that can leave the call of its kernel to the engine."""

    def stage(self, piece: Piece) -> Stage | None:
        """Return the steps of `add` for a piece of dense rows, or None if it needs `add` itself."""


def add_together(piece: Piece, takers: Sequence[object]) -> list[object]:
    """Give a piece to those takers that can share a pass over it, and return those."""
    scores = piece.block.scores
    if isinstance(scores, Csr) or scores.nbytes < LEAST_STAGED_BYTES:
        return []
    able = [taker for taker in takers if isinstance(taker, Stages)]
    if len(able) < 2 or not len(piece.cells):
        return []

    served: list[object] = []
    stages: list[Stage] = []
    for taker in able:
        stage = taker.stage(piece)
        if stage is not None:
            served.append(taker)
            stages.append(stage)
    if stages:
        # The first kernel waits for memory, and the slowest has most to do meanwhile.
        stages.sort(key=lambda stage: -stage.cost)
        tiles = max(1, min(scores.nbytes // TILE_BYTES, len(scores) // _FEWEST_TILE_ROWS))
        all_faults = run_together([stage.call for stage in stages], tiles)
        for stage, faults in zip(stages, all_faults, strict=True):
            stage.finish(faults)
    return served
