"""Ops that leave a tensor few distinct values, and give it a gradient all the same."""

from __future__ import annotations

import math

import numpy as np

from nevel.base.errors import GraphError
from nevel.engine.array import Shape
from nevel.engine.primitives import Library
from nevel.engine.values import constant
from nevel.engine.vocabulary import (
    library_call,
    scalar,
    stack,
    straight_through,
    take,
    where,
)
from nevel.ops.declare import Value, op
from nevel.ops.rounding import round_half_away
from nevel.ops.shapes import expect_elements, expect_shape, like_x
from nevel.ops.type_numbers import type_number

# Two values


@op("BinarySigmoid", shape=like_x)
def binary_sigmoid(x: Value) -> Value:
    """1 above 0, and 0 elsewhere. The slope counts as 0.5 between -1 and 1, and as 0 beyond."""
    return straight_through(where(abs(x) < 1, 0.5 * x, 0), where(x > 0, 1, 0))


@op("BinaryTanh", shape=like_x)
def binary_tanh(x: Value) -> Value:
    """1 above 0, and -1 elsewhere. The slope counts as 1 between -1 and 1, and as 0 beyond."""
    return straight_through(where(abs(x) < 1, x, 0), where(x > 0, 1, -1))


# A fixed number of bits


def _magnitude_bits(n: int, **reserved: bool) -> int:
    """What is left of `n` bits when each true flag has taken one."""
    least = 1 + sum(reserved.values())
    if not least <= n <= 64:
        flags = " and ".join(f"{name}={flag}" for name, flag in reserved.items())
        raise GraphError(f"`n` is {n}, but with {flags} must be from {least} to 64.")
    return n - least + 1


def fixed_point_shape(x: Shape, sign: bool, n: int, delta: float) -> Shape:
    _magnitude_bits(n, sign=sign)
    if not delta > 0:
        raise GraphError(f"`delta` is {delta}, but must be positive.")
    return x


@op("FixedPointQuantize", shape=fixed_point_shape)
def fixed_point_quantize(
    x: Value, sign: bool = True, n: int = 8, delta: float = 0.0625, ste_fine_grained: bool = True
) -> Value:
    """The nearest multiple of `delta` that `n` bits can count to, one of them being the `sign`.

    The gradient passes straight through or, with `ste_fine_grained`, only where `x` is in range.
    """
    top = (2 ** _magnitude_bits(n, sign=sign) - 1) * float(np.float32(delta))
    held = x.clip(scalar(-top if sign else 0), scalar(top))
    y = round_half_away(held / scalar(delta)).times(scalar(delta))
    return straight_through(where(held.equals(x), x, 0) if ste_fine_grained else x, y)


def pow2_shape(x: Shape, sign: bool, with_zero: bool, n: int, m: int) -> Shape:
    _magnitude_bits(n, sign=sign, with_zero=with_zero)
    if not -126 <= m <= 127:
        raise GraphError(f"`m` is {m}, but must be an exponent of float32, from -126 to 127.")
    return x


_EXPONENTS = np.arange(-150, 128)  # all of float32's, after one whose power rounds to 0
_ROOT_OF_TWO = math.sqrt(2)


def _nearest_power(size: Value) -> Value:
    """The logarithm only narrows the choice to two powers, so that its rounding cannot matter."""
    place = (size.log() / math.log(2) - int(_EXPONENTS[0])).clip(0, len(_EXPONENTS) - 1)
    lower = take(constant(2.0**_EXPONENTS), place, 0)
    return where(size.is_nan(), size, where(size > lower * _ROOT_OF_TWO, 2 * lower, lower))


@op("Pow2Quantize", shape=pow2_shape)
def pow2_quantize(
    x: Value,
    sign: bool = True,
    with_zero: bool = True,
    n: int = 8,
    m: int = 1,
    ste_fine_grained: bool = True,
) -> Value:
    """The power of two with the nearest exponent, which is at most `m`.

    Of the `n` bits, `sign` and `with_zero` take one each, and the rest count exponents down from
    `m`. With `with_zero`, what is smaller still becomes 0. The gradient passes straight through
    or, with `ste_fine_grained`, only where `x` is neither too large nor of a sign that is left out.
    """
    least = 2.0 ** (m + 1 - 2 ** _magnitude_bits(n, sign=sign, with_zero=with_zero))
    size = abs(x) if sign else x.at_least(0)
    nearest = _nearest_power(size)
    y = nearest.clip(least, 2.0**m)
    if with_zero:
        y = where(nearest < least, 0, y)
    in_range = size <= 2.0**m * _ROOT_OF_TWO
    if sign:
        y = where(x < 0, -y, y)
    else:
        in_range &= x >= 0
    return straight_through(where(in_range, x, 0) if ste_fine_grained else x, y)


def prune_shape(x: Shape, rate: float) -> Shape:
    if not 0 <= rate <= 1:
        raise GraphError(f"`rate` is {rate}, but must be from 0 to 1.")
    expect_elements(x)
    return x


def ranked_element(x: np.ndarray, place: int) -> np.ndarray:
    return np.partition(x, place)[place, ...]


_RANKED = Library(ranked_element, on_torch=lambda x, place: x.kthvalue(place + 1).values)


@op("Prune", shape=prune_shape)
def prune(x: Value, rate: float = 0.9) -> Value:
    """Zero the share `rate` of `x` that is nearest to 0. The gradient passes straight through."""
    sizes, last = abs(x.detach()), x.size - 1
    place = min(int(np.float32(last) * np.float32(rate)), last)  # float64 could be one short
    (ranked,) = library_call(_RANKED, [sizes.reshape(-1)], [((), x.dtype)], place)
    return straight_through(x, where(sizes < (math.inf if rate == 1 else ranked), 0, x))


# Evenly spaced levels, on a scale that is an input


def _expect_stretching(x: Shape, **terms: Shape) -> None:
    for name, shape in terms.items():
        if len(shape) != len(x) or any(m not in (1, n) for m, n in zip(shape, x, strict=True)):
            raise GraphError(
                f"`{name}` has shape {shape}, but needs the axes of `x`, {x}, "
                "each with the same size or with 1."
            )


def min_max_shape(x: Shape, qr_min: Shape, qr_max: Shape, ql_min: Shape, ql_max: Shape) -> Shape:
    expect_elements(x)
    _expect_stretching(x, qr_min=qr_min)
    for name, shape in {"qr_max": qr_max, "ql_min": ql_min, "ql_max": ql_max}.items():
        expect_shape(name, shape, qr_min, "that of `qr_min`")
    return x


@op("MinMaxQuantize", shape=min_max_shape)
def min_max_quantize(
    x: Value,
    qr_min: Value,
    qr_max: Value,
    ql_min: Value,
    ql_max: Value,
    decay: float = 0.999,
    x_min_max: bool = False,
    ema: bool = False,
    ste_fine_grained: bool = True,
    eps: float = 0.01,
    *,
    memo: Value,
) -> Value:
    """Spread the levels `ql_min` to `ql_max` from `qr_min` to `qr_max`, and take the nearest.

    The range is at least `eps` wide, and shifts so that 0 is a level. With `x_min_max`, each
    forward pass first sets it to that of `x` or, with `ema` too, moves it there by `1 - decay`.
    With neither flag it is learned: each end gets the gradient of the elements beyond it. That of
    `x` passes straight through or, with `ste_fine_grained`, only within the range.
    """
    start, end = memo
    step = (end - start) / (ql_max - ql_min)
    zero = round_half_away(ql_min - start / step).clip(ql_min, ql_max)
    low, high = (ql_min - zero).times(step), (ql_max - zero).times(step)
    y = round_half_away((x.clip(low, high) - low) / step).times(step) + low
    below, above = x < low, x > high
    surrogate = where(below | above, 0, x) if ste_fine_grained else x
    if not (x_min_max or ema):
        surrogate += where(below, qr_min, 0) + where(above, qr_max, 0)
    return straight_through(surrogate, y)


@min_max_quantize.memo(shape=lambda qr_min: (2, *qr_min))
def quantized_range(
    x: Value, qr_min: Value, qr_max: Value, decay: float, x_min_max: bool, ema: bool, eps: float
) -> Value:
    ends = stack([qr_min, qr_max])
    if x_min_max:
        shared = [axis for axis, size in enumerate(qr_min.shape) if size == 1]
        seen = stack([x.min(shared, keepdims=True), x.max(shared, keepdims=True)])
        ends = decay * ends + (1 - decay) * seen if ema else seen
    start, end = ends
    return stack([start, where(end - start < eps, start + eps, end)])


@min_max_quantize.effect("qr_min", "qr_max")
def range_ends(memo: Value) -> list[Value]:
    return list(memo)


ROUND_MODES = ("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN")
INTEGER_TYPES = {type_number(code): np.iinfo(code) for code in "bBhHiI"}
"""By `type_number`."""


def dequantize_shape(x: Shape, scale: Shape, zero_point: Shape) -> Shape:
    _expect_stretching(x, scale=scale, zero_point=zero_point)
    return x


def quantize_shape(x: Shape, scale: Shape, zero_point: Shape, round_mode: str, dtype: int) -> Shape:
    if round_mode not in ROUND_MODES:
        raise GraphError(f"`round_mode` is {round_mode!r}, but must be one of {ROUND_MODES}.")
    if dtype not in INTEGER_TYPES:
        known = ", ".join(f"{info.dtype} ({number})" for number, info in INTEGER_TYPES.items())
        raise GraphError(f"`dtype` is type number {dtype}, but must be one of {known}.")
    return dequantize_shape(x, scale, zero_point)


def _rounded(x: Value, round_mode: str) -> Value:
    return x.apply("rint") if round_mode == "HALF_TO_EVEN" else round_half_away(x)


@op("QuantizeLinear", shape=quantize_shape)
def quantize_linear(
    x: Value,
    scale: Value,
    zero_point: Value,
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    dtype: int = 1,
) -> Value:
    """`round(x / scale) + zero_point`, held within the range of the integer type number `dtype`.

    `narrow_range` leaves out that type's lowest value. The result is still of a float type, and
    `zero_point` is rounded in place. The gradient is that of `x / scale + zero_point`.
    """
    limits, steps = INTEGER_TYPES[dtype], x / scale
    y = _rounded(steps, round_mode) + _rounded(zero_point, round_mode)
    return straight_through(steps + zero_point, y.clip(limits.min + narrow_range, limits.max))


@quantize_linear.effect("zero_point")
def rounded_zero_point(zero_point: Value, round_mode: str) -> Value:
    return _rounded(zero_point, round_mode)


@op("DequantizeLinear", shape=dequantize_shape)
def dequantize_linear(x: Value, scale: Value, zero_point: Value) -> Value:
    """`(x - zero_point) * scale`: the numbers that the results of `quantize_linear` stand for."""
    return (x - zero_point) * scale
