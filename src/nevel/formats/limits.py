"""How large a file and its contents may be. Each limit is far above any real model."""

import math
from collections.abc import Sequence

from nevel.formats.errors import ModelError

MIB, GIB = 2**20, 2**30

FILE_BYTES = 32 * GIB
PROTOBUF_BYTES = 2 * GIB - 1  # the format's own limit
TEXT_BYTES = 256 * MIB
ARCHIVE_MEMBERS = 10_000
ELEMENTS = 2**33
AXES = 32
NAME_DEPTH = 100

LOOP_TURNS = 100_000
LOOP_DEPTH = 8
UNROLLED_PARTS = 1_000_000

EXPANSION = 200
FREE_EXPANSION_BYTES = 256 * MIB


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise ModelError(f"{name}: {size:,} bytes is more than the limit of {limit:,}.")


class Allowance:
    """The bytes that a file may still unpack to. An archive shares one with its members."""

    def __init__(self, stored: int) -> None:
        self._limit = min(FILE_BYTES, max(FREE_EXPANSION_BYTES, EXPANSION * stored))
        self._spent = 0

    def spend(self, name: str, size: int) -> None:
        self._spent += size
        if self._spent > self._limit:
            raise ModelError(
                f"{name} unpacks to {size:,} bytes, which takes the file past the limit of "
                f"{self._limit:,} for one of its size."
            )


def check_shape(name: str, shape: Sequence[int]) -> None:
    """Refuse a shape before anything is allocated for it."""
    if len(shape) > AXES:
        raise ModelError(f"{name} has {len(shape)} axes; the limit is {AXES}.")
    if any(size < 0 for size in shape):
        raise ModelError(f"{name} has a negative size in its shape {tuple(shape)}.")
    if (count := math.prod(size or 1 for size in shape)) > ELEMENTS:
        raise ModelError(
            f"{name} has shape {tuple(shape)}, or {count:,} elements; the limit is {ELEMENTS:,}."
        )


def check_depth(file: str, path: str) -> None:
    if path.count("/") >= NAME_DEPTH:
        raise ModelError(f"{file}: the name {path[:60]!r}... has more than {NAME_DEPTH} levels.")
