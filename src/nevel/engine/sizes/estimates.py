"""Numbers that stand in for open sizes, in choices that affect only speed."""

from __future__ import annotations

import functools
from typing import Any

from nevel.engine.sizes.arithmetic import Size, computed

_TYPICAL = {"batch": 2, "size": 128}
_HUGE = 2**20


@functools.lru_cache(maxsize=4096)
def typical(size: Any) -> int:
    """A count to expect. It depends on no example, so the same kernels are chosen for all."""
    return max(computed(size, lambda a: _TYPICAL[a.kind]), 1) if isinstance(size, Size) else size


@functools.lru_cache(maxsize=4096)
def magnitude(size: Any) -> int:
    """What to sort strides by: their length when all unknowns are large."""
    return abs(computed(size, lambda atom: _HUGE))
