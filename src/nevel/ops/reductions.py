"""Reductions along any set of axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nevel.array import Shape
from nevel.base.errors import GraphError
from nevel.base.lazy import torch
from nevel.ops.declare import Ints, Tensor, derived, op
from nevel.ops.shapes import axes_in, collapsed
from nevel.ops.surrogates import magnitude

ALL_AXES = derived(lambda x: range(len(x)))

EXACT_TERMS = 2**14
"""A sum or mean of everything, as a loss is, rounds only once if it has no more terms than this.
The order of the terms then cannot matter, so all tiers agree, and finite differences stay clean."""


def reduced_shape(x: Shape, axes: Ints, keep_dims: bool) -> Shape:
    gone = axes_in(x, axes)
    kept = tuple(size for axis, size in enumerate(x) if axis not in gone)
    return collapsed(x, axes) if keep_dims else kept


def _is_exact(x: Tensor, axes: Ints) -> bool:
    size = x.numel()
    return x.is_cpu and 1 < size <= EXACT_TERMS and size == math.prod(x.shape[a] for a in axes)


@op("Sum", shape=reduced_shape)
def sum_(x: Tensor, axes: Ints = ALL_AXES, keep_dims: bool = False) -> Tensor:
    """The sum along `axes`, by default all. With `keep_dims` they stay, with size 1."""
    if _is_exact(x, axes):
        return x.sum(axes_in(x.shape, axes), keep_dims, dtype=torch.float64).to(x.dtype)
    return x.sum(axes_in(x.shape, axes), keep_dims) if axes else x


@sum_.gradient("x")
def _(dy: Tensor, x_shape: Shape, axes: Ints) -> Tensor:
    return dy.reshape(collapsed(x_shape, axes)).expand(x_shape)


@op("Mean", shape=reduced_shape)
def mean(x: Tensor, axes: Ints = ALL_AXES, keep_dims: bool = False) -> Tensor:
    """The mean along `axes`, by default all. With `keep_dims` they stay, with size 1."""
    if _is_exact(x, axes):
        return sum_.kernel(x, axes, keep_dims) / x.numel()
    return x.mean(axes_in(x.shape, axes), keep_dims) if axes else x


@mean.gradient("x")
def _(dy: Tensor, x_shape: Shape, axes: Ints) -> Tensor:
    count = math.prod(x_shape[axis] for axis in axes_in(x_shape, axes))
    return dy.reshape(collapsed(x_shape, axes)).expand(x_shape) / count


@op("ReduceSum", shape=lambda: ())
def reduce_sum(x: Tensor) -> Tensor:
    """The sum of all elements. `sum` does the same, and more."""
    return x.sum()


@reduce_sum.gradient("x")
def _(dy: Tensor, x_shape: Shape) -> Tensor:
    return dy.expand(x_shape)


@op("ReduceMean", shape=lambda: ())
def reduce_mean(x: Tensor) -> Tensor:
    """The mean of all elements. `mean` does the same, and more."""
    return x.mean()


@reduce_mean.gradient("x")
def _(dy: Tensor, x_shape: Shape) -> Tensor:
    return (dy / math.prod(x_shape)).expand(x_shape)


def _in_rows(x: Tensor, axes: Ints, keep_dims: bool) -> Tensor:
    """`x` in the shape of its reduction, with one more axis for all that goes into an element."""
    gone = axes_in(x.shape, axes)
    order = [axis for axis in range(x.ndim) if axis not in gone] + list(gone)
    count = math.prod(x.shape[axis] for axis in gone)
    return x.permute(order).reshape(*reduced_shape(x.shape, axes, keep_dims), count)


@op("Prod", shape=reduced_shape)
def prod(x: Tensor, axes: Ints = ALL_AXES, keep_dims: bool = False) -> Tensor:
    """The product along `axes`, by default all. With `keep_dims` they stay, with size 1."""
    return _in_rows(x, axes, keep_dims).prod(-1)


def norm_shape(x: Shape, p: float, axes: Ints, keep_dims: bool) -> Shape:
    if not 1 <= p < math.inf:
        raise GraphError(f"`p` is {p}, but must be finite and at least 1.")
    return reduced_shape(x, axes, keep_dims)


@op("Norm", shape=norm_shape)
def norm(
    x: Tensor, p: float = derived(lambda: 2), axes: Ints = ALL_AXES, keep_dims: bool = False
) -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)` along `axes`, by default all. `p` is 2 by default."""
    if p == 1 or not axes:
        return sum_.kernel(magnitude(x), axes, keep_dims)
    return torch.linalg.vector_norm(x, p, axes_in(x.shape, axes), keep_dims)


# Extremes


def extreme_shapes(
    x: Shape, axes: Ints, keep_dims: bool, with_index: bool, only_index: bool
) -> list[Shape]:
    if any(x[axis] == 0 for axis in axes_in(x, axes)):
        raise GraphError(f"`x` of shape {x} has nothing to choose from along `axes` {axes}.")
    return [reduced_shape(x, axes, keep_dims)] * len(extreme_dtypes(with_index, only_index))


def extreme_dtypes(with_index: bool, only_index: bool) -> list[str | None]:
    return ["uint64"] if only_index else [None, "uint64"] if with_index else [None]


@op("Max", shape=extreme_shapes, dtype=extreme_dtypes)
def max_(
    x: Tensor,
    axes: Ints = ALL_AXES,
    keep_dims: bool = False,
    with_index: bool = False,
    only_index: bool = False,
) -> Tensor | Sequence[Tensor]:
    """The greatest element along `axes`, by default all. The first of equals gets the gradient.

    `with_index` also gives its place, counted through all of `axes`, and `only_index` only that.
    """
    if axes and not (with_index or only_index or x.requires_grad):
        return x.amax(axes_in(x.shape, axes), keep_dims)
    values, places = _in_rows(x, axes, keep_dims).max(-1)
    return places if only_index else (values, places) if with_index else values


@op("Min", shape=extreme_shapes, dtype=extreme_dtypes)
def min_(
    x: Tensor,
    axes: Ints = ALL_AXES,
    keep_dims: bool = False,
    with_index: bool = False,
    only_index: bool = False,
) -> Tensor | Sequence[Tensor]:
    """The least element along `axes`, by default all. The first of equals gets the gradient.

    `with_index` also gives its place, counted through all of `axes`, and `only_index` only that.
    """
    if axes and not (with_index or only_index or x.requires_grad):
        return x.amin(axes_in(x.shape, axes), keep_dims)
    values, places = _in_rows(x, axes, keep_dims).min(-1)
    return places if only_index else (values, places) if with_index else values
