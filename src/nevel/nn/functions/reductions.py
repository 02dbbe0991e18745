"""Reductions with NumPy's argument names. They replace their ops' forms in `F`."""

from typing import Any

from nevel.nn.functions import bases
from nevel.nn.functions.operands import Axes, Operand, listed

__all__ = ["max", "mean", "min", "norm", "prod", "reduce", "sum"]


def _axes(axis: Axes | None) -> tuple[int, ...] | None:
    return None if axis is None else tuple(listed(axis))


def sum(x: Operand, axis: Axes | None = None, keepdims: bool = False) -> Any:
    """The sum along one axis or several, by default all. With `keepdims` they stay, as size 1."""
    return bases.sum(x, _axes(axis), keepdims)


def mean(x: Operand, axis: Axes | None = None, keepdims: bool = False) -> Any:
    """The mean along one axis or several, by default all. With `keepdims` they stay, as size 1."""
    return bases.mean(x, _axes(axis), keepdims)


def max(
    x: Operand,
    axis: Axes | None = None,
    keepdims: bool = False,
    with_index: bool = False,
    only_index: bool = False,
) -> Any:
    """The greatest element along one axis or several, by default all.

    `with_index` also gives its place, counted through those axes, and `only_index` only that.
    """
    return bases.max(x, _axes(axis), keepdims, with_index and not only_index, only_index)


def min(
    x: Operand,
    axis: Axes | None = None,
    keepdims: bool = False,
    with_index: bool = False,
    only_index: bool = False,
) -> Any:
    """The least element along one axis or several, by default all.

    `with_index` also gives its place, counted through those axes, and `only_index` only that.
    """
    return bases.min(x, _axes(axis), keepdims, with_index and not only_index, only_index)


def prod(x: Operand, axis: Axes | None = None, keepdims: bool = False) -> Any:
    """The product along one axis or several, by default all. `keepdims` keeps them, as size 1."""
    return bases.prod(x, _axes(axis), keepdims)


def norm(
    x: Operand, p: float | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Any:
    """`sum(abs(x) ** p) ** (1 / p)` along one axis or several. The defaults are 2 and all."""
    return bases.norm(x, p, _axes(axis), keepdims)


def reduce(x: Operand, op: str = "sum") -> Any:
    """The `"sum"` or the `"mean"` of all elements."""
    if op not in ("sum", "mean"):
        raise ValueError(f"reduce: `op` is {op!r}, but must be 'sum' or 'mean'.")
    return bases.reduce_sum(x) if op == "sum" else bases.reduce_mean(x)
