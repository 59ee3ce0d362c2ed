"""What a benchmark case is, and how its contenders are checked and timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bench.reading import read_all

Call = Callable[..., Any]
OURS, READ = "fastmetrics", "R"


@dataclass(frozen=True)
class Case:
    """`ours` and each peer take the arguments that `inputs` makes, and must return the same."""

    name: str
    inputs: Callable[[], tuple[Any, ...]]
    ours: Call
    target: str = ""
    peers: dict[str, Call] = field(default_factory=dict)
    tolerance: float = 1e-6  # some peers work in float32
    against_read: bool = True
    # For a peer too slow for the whole: it is checked and timed on the first 1/n of the rows.
    peer_slice: int = 1
    references: dict[str, Call] = field(default_factory=dict)  # timed beside it, but not peers

    def contenders(self) -> dict[str, Callable[[], Any] | None]:
        """Warmed-up calls that agree. A peer that is not installed is None."""
        arguments = self.inputs()
        expected = self.ours(*arguments)
        calls: dict[str, Callable[[], Any] | None] = {OURS: partial(self.ours, *arguments)}
        if self.against_read:
            calls[READ] = read_all(arguments)
        calls |= {name: partial(call, *arguments) for name, call in self.references.items()}
        if self.peer_slice > 1:
            arguments = tuple(side[: side.shape[0] // self.peer_slice] for side in arguments)
            expected = self.ours(*arguments)
        for name, peer in self.peers.items():
            try:
                answer = peer(*arguments)
            except ModuleNotFoundError:
                calls[name] = None
                continue
            np.testing.assert_allclose(answer, expected, self.tolerance, self.tolerance, True, name)
            calls[name] = partial(peer, *arguments)
        return calls


def best_seconds(calls: dict[str, Any], rounds: int = 15, budget: float = 3.0) -> dict[str, float]:
    """The best of alternating runs. A contender stops once it has used `budget` seconds."""
    runs: dict[str, list[float]] = {name: [] for name, call in calls.items() if call}
    for _ in range(rounds):
        for name, seconds in runs.items():
            if sum(seconds) < budget:
                if name == READ:  # or it would find the caches as a peer left them
                    calls[name]()
                start = time.perf_counter()
                calls[name]()
                seconds.append(time.perf_counter() - start)
    return {name: min(seconds) for name, seconds in runs.items()}
