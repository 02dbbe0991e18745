"""The examples and guards of the trace that this thread is making."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from nevel.engine.sizes.arithmetic import Size

Result = TypeVar("Result")


class Assumptions:
    """What one trace takes for granted about the unknowns."""

    def __init__(self, examples: Sequence[int]) -> None:
        self.examples = examples
        self.guards: dict[Size, None] = {}
        """Sizes that must not be negative, in the order in which they were met."""
        self.pinned: set[int] = set()

    def __enter__(self) -> Self:
        self._outer, tracing.assumptions = tracing.assumptions, self
        return self

    def __exit__(self, *error: object) -> None:
        tracing.assumptions = self._outer


class _Tracing(threading.local):
    assumptions: Assumptions | None = None


tracing = _Tracing()


@contextlib.contextmanager
def without_examples() -> Iterator[None]:
    """For kernels, whose code must follow from their fields. Here an open size is never 0."""
    outer, tracing.assumptions = tracing.assumptions, None
    try:
        yield
    finally:
        tracing.assumptions = outer


def remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """A cache for a function that asks questions. Each trace must ask them for itself."""
    cached = functools.lru_cache(maxsize=1024)(lambda _, *a, **k: function(*a, **k))
    return functools.wraps(function)(lambda *a, **k: cached(tracing.assumptions, *a, **k))


def assumed_for(size: Size) -> Assumptions:
    if tracing.assumptions is None:
        raise TypeError(f"The open size {size} has no value here.")
    return tracing.assumptions
