"""Binary, fixed-point and linear quantisation, computed in floats as nnabla does."""

import math
from collections.abc import Iterable

import numpy as np

from nevel.convert.errors import Refusal
from nevel.convert.onnx.exporting.rules.elementwise import round_half_away, sign
from nevel.convert.onnx.exporting.rules.reductions import ranked
from nevel.convert.onnx.exporting.rules.table import RULES, rule
from nevel.convert.onnx.exporting.tensors import Tensor, each, full
from nevel.ops.declare import Ints
from nevel.ops.quantization import INTEGER_TYPES

RULES.update(
    BinarySigmoid=lambda x: (x > 0).as_float(),
    BinaryTanh=lambda x: (x > 0).choose(1, -1),
    DequantizeLinear=lambda x, scale, zero_point: (x - zero_point) * scale,
)


def binarized(weight: Tensor, zero: float, scaled_along: Iterable[int] | None) -> Tensor:
    signs = sign(weight, zero)
    return signs if scaled_along is None else signs * abs(weight).reduce("Mean", scaled_along)


def partly_powers(weight: Tensor, fixed: Tensor, num_bits: int, stages: Ints) -> Tensor:
    """The weights of an INQ function in its first run."""
    if stages[-1:] != (0,) and 0 in stages:
        raise Refusal("its first run would choose more weights to fix")
    exponents = each("Floor", each("Log", abs(weight) / 0.75) / math.log(2))
    lowest = exponents.reduce("Max", range(weight.ndim)) + (1 - 2 ** (num_bits - 2))
    powers = each("Pow", 2, each("Max", exponents, lowest)) * each("Sign", weight)
    powers = (abs(weight) < each("Pow", 2, lowest - 1)).choose(0, powers)
    return powers if 0 in stages else fixed.as_bool().choose(powers, weight)


@rule("FixedPointQuantize")
def fixed_point_quantize(x: Tensor, sign: bool, n: int, delta: float) -> Tensor:
    top = (2 ** (n - sign) - 1) * delta
    return round_half_away(x.clip(-top if sign else 0, top) / delta) * delta


@rule("Pow2Quantize")
def pow2_quantize(x: Tensor, sign: bool, with_zero: bool, n: int, m: int) -> Tensor:
    lowest = m + 1 - 2 ** (n - sign - with_zero)
    exponents = each("Round", each("Log", abs(x) if sign else each("Relu", x)) / math.log(2))
    y = each("Pow", 2, exponents.clip(lowest, m))
    y = (exponents < lowest).choose(0, y) if with_zero else y
    return (x < 0).choose(-y, y) if sign else y


@rule("Prune")
def prune(x: Tensor, rate: float) -> Tensor:
    if rate == 1:
        return full(x.shape, 0)
    count = min(int(np.float32(x.size - 1) * np.float32(rate)) + 1, x.size)
    smallest, _ = ranked(abs(x).reshape(-1), count, 0, largest=False)
    return (abs(x) < smallest[count - 1]).choose(0, x)


@rule("MinMaxQuantize")
def min_max_quantize(
    x: Tensor,
    qr_min: Tensor,
    qr_max: Tensor,
    ql_min: Tensor,
    ql_max: Tensor,
    decay: float,
    x_min_max: bool,
    ema: bool,
    eps: float,
) -> Tensor:
    def end(stored: Tensor, extreme: str) -> Tensor:
        seen = x.reduce(extreme, [axis for axis, size in enumerate(stored.shape) if size == 1])
        return stored if not x_min_max else stored * decay + seen * (1 - decay) if ema else seen

    def between(y: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return each("Min", each("Max", y, low), high)

    start, stop = end(qr_min, "Min"), end(qr_max, "Max")
    step = ((stop - start < eps).choose(start + eps, stop) - start) / (ql_max - ql_min)
    zero = between(round_half_away(ql_min - start / step), ql_min, ql_max)
    low, high = (ql_min - zero) * step, (ql_max - zero) * step
    return round_half_away((between(x, low, high) - low) / step) * step + low


@rule("QuantizeLinear")
def quantize_linear(
    x: Tensor, scale: Tensor, zero_point: Tensor, round_mode: str, narrow_range: bool, dtype: int
) -> Tensor:
    def rounded(y: Tensor) -> Tensor:
        return each("Round", y) if round_mode == "HALF_TO_EVEN" else round_half_away(y)

    limits = INTEGER_TYPES[dtype]
    return (rounded(x / scale) + rounded(zero_point)).clip(limits.min + narrow_range, limits.max)
