"""Where elements rank along an axis. On a CPU, NumPy vectorises this and PyTorch does not."""

from __future__ import annotations

from typing import Literal

import numpy as np

from nevel.base.lazy import torch
from nevel.ops.declare import Indices, Tensor

Extreme = Literal["max", "min"]

_LONG = 16
"""On a shorter axis, NumPy spends more on each line than it gains."""


def ranked_dtypes(with_index: bool, only_index: bool) -> list[str | None]:
    """The outputs of an op that gives elements, their positions, or both."""
    return ["uint64"] if only_index else [None, "uint64"] if with_index else [None]


def first_extreme(x: Tensor, axis: int, extreme: Extreme) -> Indices:
    """Where the first greatest or least element, or the first NaN, lies along `axis`."""
    if x.is_cpu and x.stride(axis) == 1 and x.shape[axis] >= _LONG:
        return torch.as_tensor(getattr(x.detach().numpy(), f"arg{extreme}")(axis))
    return getattr(x, extreme)(axis).indices


def stable_order(x: Tensor, axis: int, descending: bool) -> Indices:
    """The positions that sort `x` along `axis`. Equals keep their order, and NaN is greatest."""
    if not (x.is_cpu and x.dtype is torch.float32 and _LONG <= x.shape[axis] < 2**31):
        return x.argsort(dim=axis, descending=descending, stable=True)
    # Only unstable sorts are vectorised. So each key has the value's rank above its position.
    values = np.add(x.detach().movedim(axis, -1).numpy(), 0, order="C")  # -0 becomes 0
    values[np.isnan(values)] = np.nan  # whatever its sign was
    bits = values.view(np.int32)
    bits ^= (bits >> 31) & (2**31 - 1)  # now they rise with the values, negative ones too
    keys = np.left_shift(~bits if descending else bits, 32, dtype=np.int64)
    keys |= np.arange(x.shape[axis])
    keys.sort()
    keys &= 2**32 - 1
    return torch.from_numpy(keys).movedim(-1, axis)
