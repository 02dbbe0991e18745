"""Sums and maxima over windows, one axis at a time, from a few strided slices.

For small windows on a CPU this is several times faster than PyTorch's pooling, which visits each
window on its own. Windows may overhang the array, so nothing is padded.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nevel.base.lazy import torch
from nevel.ops.declare import Tensor


@dataclass(frozen=True)
class Boxes:
    """`count` windows along an `axis` that is `size` long."""

    axis: int
    size: int
    count: int
    kernel: int
    stride: int
    pad: int

    def total(self, x: Tensor) -> Tensor:
        y = self._filled(x, self.count, 0)
        for windows, elements in self._taps():
            y[windows].add_(x[elements])
        return y

    def spread(self, dy: Tensor) -> Tensor:
        """The gradient of `total`."""
        dx = self._filled(dy, self.size, 0)
        for windows, elements in self._taps():
            dx[elements].add_(dy[windows])
        return dx

    def maximum(self, x: Tensor) -> Tensor:
        y = self._filled(x, self.count, -torch.inf)
        for windows, elements in self._taps():
            torch.maximum(y[windows], x[elements], out=y[windows])
        return y

    def _taps(self) -> Iterator[tuple[Any, Any]]:
        """For each place in a window: the windows with an element there, and those elements."""
        before = (slice(None),) * self.axis
        for offset in range(-self.pad, self.kernel - self.pad):
            first = max(-(offset // self.stride), 0)
            last = min((self.size - 1 - offset) // self.stride, self.count - 1)
            if first <= last:
                start, end = first * self.stride + offset, last * self.stride + offset
                yield (
                    (*before, slice(first, last + 1)),
                    (*before, slice(start, end + 1, self.stride)),
                )

    def _filled(self, like: Tensor, size: int, value: float) -> Tensor:
        return like.new_full((*like.shape[: self.axis], size, *like.shape[self.axis + 1 :]), value)
