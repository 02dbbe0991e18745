"""Broadcasting and slicing, for shapes that may hold open sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from nevel.engine.sizes.arithmetic import as_size, is_open, lesser


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """As NumPy's, where open sizes must be equal for all values."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size != 1 and size != result[axis]:
                raise ValueError(f"The shapes {shapes} do not broadcast.")
    return tuple(result)


class Span(NamedTuple):
    """A `range` whose numbers may be open."""

    start: int
    length: int
    step: int = 1

    @classmethod
    def of(cls, size: int, key: slice) -> Span:
        """The positions that `key` takes among `size`, by Python's rules."""
        if not is_open(size, key.start, key.stop, key.step):
            found = range(size)[key]
            return cls(found.start, len(found), found.step)
        step = 1 if key.step is None else int(key.step)
        low, high = (0, size) if step > 0 else (-1, size - 1)

        def clipped(bound: Any, default: int) -> int:
            if bound is None:
                return default
            return -lesser(-bound - size, -low) if bound < 0 else lesser(as_size(bound), high)

        start, stop = map(clipped, (key.start, key.stop), (low, high) if step > 0 else (high, low))
        return cls(start, max(-((start - stop) // step), 0), step)
