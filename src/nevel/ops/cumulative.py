"""Running sums and products along one axis."""

from __future__ import annotations

from collections.abc import Callable

from nevel.base.lazy import torch
from nevel.ops.declare import Tensor, op
from nevel.ops.masks import choose, indicator, only_where
from nevel.ops.shapes import ZERO, like_x_with_axis


def _running(
    scan: Callable[[Tensor, int], Tensor],
    neutral: float,
    x: Tensor,
    axis: int,
    exclusive: bool,
    reverse: bool,
) -> Tensor:
    x = x.flip(axis) if reverse else x
    if exclusive and x.shape[axis]:
        start = torch.full_like(x.narrow(axis, 0, 1), neutral)
        x = torch.cat([start, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
    y = scan(x, axis) if x.shape[axis] > 1 else x
    return y.flip(axis) if reverse else y


@op("CumSum", shape=like_x_with_axis)
def cumsum(x: Tensor, axis: int = ZERO, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The sum so far along `axis`, by default the first.

    `exclusive` leaves each element out of its own sum, and `reverse` starts from the far end.
    """
    return _running(torch.cumsum, 0, x, axis, exclusive, reverse)


@cumsum.gradient("x")
def _(dy: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    return _running(torch.cumsum, 0, dy, axis, exclusive, not reverse)


@op("CumProd", shape=like_x_with_axis)
def cumprod(x: Tensor, axis: int = ZERO, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The product so far along `axis`, by default the first.

    `exclusive` leaves each element out of its own product, and `reverse` starts from the far end.
    """
    return _running(torch.cumprod, 1, x, axis, exclusive, reverse)


@cumprod.gradient("x")
def _(dy: Tensor, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    def so_far(scan: Callable[[Tensor, int], Tensor], neutral: float, of: Tensor) -> Tensor:
        return _running(scan, neutral, of, axis, exclusive, reverse)

    def from_here_on(terms: Tensor) -> Tensor:
        return _running(torch.cumsum, 0, terms, axis, exclusive, not reverse)

    zeros = indicator(torch.eq, x, 0)
    if not zeros.sum():
        return from_here_on(dy * so_far(torch.cumprod, 1, x)) / x
    # A factor has a slope only in those products in which no other factor is 0.
    factors, met = x + zeros, so_far(torch.cumsum, 0, zeros)
    terms = dy * so_far(torch.cumprod, 1, factors)
    none, one = (from_here_on(only_where(indicator(torch.eq, met, n), terms)) for n in (0, 1))
    return choose(zeros, one, none / factors)
