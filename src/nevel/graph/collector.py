"""Keeps Python's cycle collector from searching a dynamic graph again and again while it grows.

Each function is a dozen objects, none of them in a cycle. Those that survive two searches count as
old, and bring on a search of the whole process, which took a fifth of a recurrent network's step.
So the collector's next search is put off until the program needs the graph's results.
"""

import gc
import os

_ALLOWANCE = 100_000
"""The objects of several full tapes. The collector's next search is never delayed by more."""

_raised_to: int | None = None
"""It is never forgotten, or a thread that still saw this threshold would raise it further."""


def put_off() -> None:
    global _raised_to
    threshold = gc.get_threshold()[0]
    if threshold not in (0, _raised_to):  # 0 is the program's way to switch it off
        _raised_to = threshold + _ALLOWANCE
        gc.set_threshold(_raised_to)


def resume() -> None:
    """A threshold that the program has set in the meantime stays."""
    if (threshold := gc.get_threshold()[0]) == _raised_to:
        gc.set_threshold(threshold - _ALLOWANCE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=resume)  # a worker may never run a tape
