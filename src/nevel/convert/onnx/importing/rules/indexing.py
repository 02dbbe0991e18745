"""Gathering and scattering. In ONNX an index may always count from the end."""

import math

import numpy as np

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.rules.elementwise import whole
from nevel.convert.onnx.importing.rules.table import known, rule, rules
from nevel.convert.onnx.importing.values import (
    INDEX,
    Value,
    apply,
    concatenate,
    constant,
    expect_room,
    is_integer,
    stack,
)

rules(NonZero=lambda x: apply("NonZero", x).typed(INDEX))


def _from_the_start(indices: Value, size: int) -> Value:
    if indices.array is not None:
        return constant(np.where(indices.array < 0, indices.array + size, indices.array))
    return indices + (indices < 0) * size


@rule("Gather")
def gather(x: Value, indices: Value, *, axis: int) -> Value:
    axis = x.axis(axis)
    if indices.array is not None and not indices.ndim:
        return x.at(axis, range(x.shape[axis])[indices.array.item()])
    if axis == 0 and indices.ndim:  # GatherNd counts from the end by itself
        return apply("GatherNd", x, indices.ranked(indices.ndim + 1))
    y = apply("Gather", x, _from_the_start(indices.ranked(1), x.shape[axis]), axis=axis)
    return y.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


@rule("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int) -> Value:
    axis = x.axis(axis)
    used = x[tuple(slice(None if i == axis else size) for i, size in enumerate(indices.shape))]
    places = _from_the_start(indices, x.shape[axis]).move(axis, -1)
    y = apply("Gather", used.move(axis, -1), places, axis=x.ndim - 1, batch_dims=x.ndim - 1)
    return y.move(-1, axis)


@rule("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    if not (depth := indices.shape[-1]):
        raise Refusal("its indices have no coordinates")
    result = (*indices.shape[:-1], *x.shape[batch_dims + depth :])
    batch = math.prod(x.shape[:batch_dims])
    coordinates = indices.reshape(batch, -1, depth).move(-1, 0)
    if batch_dims:
        samples = constant(np.arange(batch)[:, None]).expand((1, *coordinates.shape[1:]))
        coordinates = concatenate([samples, coordinates], 0)
        x = x.reshape(batch, *x.shape[batch_dims:])
    return apply("GatherNd", x, coordinates).reshape(*result)


def scattered(x: Value, coordinates: Value, updates: Value, reduction: str) -> Value:
    """ScatterNd would write into an array that it is given, so it scatters into zeros."""

    def spread(values: Value) -> Value:
        return apply("ScatterNd", values, coordinates, shape=x.shape, add=reduction == "add")

    if reduction == "add":
        return x + spread(updates)
    if reduction != "none":
        raise Refusal(f"the reduction {reduction!r} is not supported")
    return spread(constant(1.0).expand(updates.shape)).choose(spread(updates), x)


@rule("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    if not (depth := indices.shape[-1]):
        raise Refusal("its indices have no coordinates")
    coordinates = indices.reshape(-1, depth).transpose(1, 0)
    return scattered(x, coordinates, updates.reshape(-1, *x.shape[depth:]), reduction)


@rule("ScatterElements", "Scatter")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Value:
    grids = [
        constant(grid).expand(indices.shape) for grid in np.indices(indices.shape, sparse=True)
    ]
    grids[x.axis(axis)] = indices
    return scattered(x, stack(grids), updates, reduction)


def one_hot_of(indices: Value, depth: int, axis: int) -> Value:
    expect_room(depth)
    rank = indices.ndim + 1
    column = indices.reshape(*indices.shape[: axis % rank], 1, *indices.shape[axis % rank :])
    return column.equals(constant(np.arange(depth)).along(axis, rank))


@rule("OneHot")
def one_hot(indices: Value, depth: float | list[float], values: Value, *, axis: int) -> Value:
    size = int(np.asarray(depth).item())
    places = indices if is_integer(indices.dtype) else whole(indices.typed(INDEX))
    return one_hot_of(_from_the_start(places, size), size, axis).choose(
        values.at(0, 1), values.at(0, 0)
    )


@rule("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, x.axis(axis))
    if condition.array is None and axis == 0:
        return apply("BoolGather", x.cut(0, 0, condition.size), condition)
    return gather(x, constant(np.flatnonzero(known(condition, "condition"))), axis=axis)


@rule("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Value:
    steps = constant(np.arange(x.shape[time_axis])).along(time_axis, x.ndim)
    ends = lengths.along(batch_axis, x.ndim)
    sources = (steps < ends).choose(ends - steps - 1, steps)
    return gather_elements(x, sources.expand(x.shape), axis=time_axis)
