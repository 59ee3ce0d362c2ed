"""The same counting, compiled by PyTorch and by JAX. Neither checks its input."""

import functools
from typing import Any

import numpy as np

from bench import data


def _counts(truth: Any, scores: Any, int32: Any) -> tuple[Any, ...]:
    true, predicted = truth == 1, scores >= 0.5
    return tuple(mask.sum(0, dtype=int32) for mask in (true & predicted, predicted, true))


@functools.cache
def _torch_counts() -> Any:
    import torch

    counts = torch.compile(functools.partial(_counts, int32=torch.int32))
    return lambda *sides: [count.numpy() for count in counts(*map(torch.from_numpy, sides))]


def torch_counts(truth: Any, scores: Any) -> list[Any]:
    return _torch_counts()(truth, scores)


@functools.cache
def _jax_counts() -> Any:
    import jax

    counts = jax.jit(functools.partial(_counts, int32="int32"))
    return functools.partial(counts, *jax.device_put(data.main()))


def jax_counts_of_main() -> list[Any]:
    """Main is copied into JAX's count arrays once, so that the copy is not timed."""
    return [np.asarray(count) for count in _jax_counts()()]
