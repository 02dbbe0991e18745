"""Parsers for the flags that count something."""

from __future__ import annotations

import argparse
from collections.abc import Callable


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"{text!r} is not a count from {least} to 2^32 - 1")
        return int(text)

    return count


def batch_size(text: str) -> int | None:
    """None for -1, which keeps the model's own."""
    return None if text == "-1" else at_least(1)(text)
