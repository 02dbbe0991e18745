"""Reading and adding to slices by their positions on one axis.

PyTorch has several calls for each, and on a CPU the wrong one for a shape is many times slower.
These choose by what lies before and after the axis. Autograd sees through them.
"""

from __future__ import annotations

import math

from nevel.base.lazy import torch
from nevel.ops.declare import Indices, Tensor


def pick(x: Tensor, axis: int, places: Indices) -> Tensor:
    """The slices of `x` at the vector `places` along `axis`, which is not negative."""
    if x.is_cpu and not x.requires_grad:
        return torch.from_numpy(x.numpy().take(places.numpy(), axis))
    before, size, after = _blocks(x, axis)
    if after == 1:
        picked = x.reshape(before, size).gather(1, places.expand(before, -1))
    else:
        picked = x.reshape(before * size, after).index_select(0, _rows(places, before, size))
    return picked.view(*x.shape[:axis], len(places), *x.shape[axis + 1 :])


def add_at(total: Tensor, axis: int, places: Indices, slices: Tensor) -> Tensor:
    """The transpose of `pick`: add `slices` into the contiguous `total`, and return that."""
    before, size, after = _blocks(total, axis)
    count = len(places)
    if after == 1:
        lines = slices.reshape(before, count)
        total.view(before, size).scatter_add_(1, places.expand(before, -1), lines)
    elif after >= 8 and before * after >= 2048:  # a slice repays being added on its own
        total.view(before, size, after).index_add_(1, places, slices.reshape(before, count, after))
    else:
        rows = slices.reshape(before * count, after)
        total.view(before * size, after).index_add_(0, _rows(places, before, size), rows)
    return total


def _blocks(x: Tensor, axis: int) -> tuple[int, int, int]:
    return math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])


def _rows(places: Indices, before: int, size: int) -> Indices:
    if before == 1:
        return places
    return (torch.arange(before, device=places.device)[:, None] * size + places).flatten()
