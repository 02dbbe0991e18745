"""Comparing the shape of some data with that of the input which it feeds."""

from collections.abc import Iterable
from typing import TypeVar

Size = TypeVar("Size")


def squeezed(shape: Iterable[Size]) -> tuple[Size, ...]:
    """Without its axes of size 1, in which data may differ from an input."""
    return tuple(size for size in shape if size != 1)
