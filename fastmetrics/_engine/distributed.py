"""The other processes of `torch.distributed`, if the caller has started any."""

import sys
from typing import Any


def rank_count(group: Any = None) -> int:
    distributed = sys.modules.get("torch.distributed")
    is_running = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size(group) if distributed and is_running else 1


def from_each_rank(mine: Any, group: Any = None) -> list[Any]:
    """Every rank of the group must call this."""
    everyone = [mine] * rank_count(group)
    if len(everyone) > 1:
        sys.modules["torch.distributed"].all_gather_object(everyone, mine, group)
    return everyone
