"""Quantisers whose arguments differ from those of their op. They replace its form in `F`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from nevel.engine.array import NdArray
from nevel.nn.functions import bases
from nevel.nn.functions.operands import Operand
from nevel.ops.type_numbers import type_number

__all__ = ["fixed_point_quantize", "min_max_quantize", "pow2_quantize", "quantize_linear"]

Outputs: TypeAlias = Sequence[NdArray | None] | None


def fixed_point_quantize(
    x: Operand,
    sign: bool = True,
    n: int = 8,
    delta: float = 0.0625,
    quantize: bool = True,
    ste_fine_grained: bool = True,
    outputs: Outputs = None,
) -> Any:
    """The nearest multiple of `delta` that `n` bits can count to, one of them being the `sign`.

    The gradient passes straight through or, with `ste_fine_grained`, only where `x` is in range.
    Without `quantize`, the result is `x` itself.
    """
    if not quantize:
        return x
    return bases.fixed_point_quantize(x, sign, n, delta, ste_fine_grained, outputs=outputs)


def pow2_quantize(
    x: Operand,
    sign: bool = True,
    with_zero: bool = True,
    n: int = 8,
    m: int = 1,
    quantize: bool = True,
    ste_fine_grained: bool = True,
    outputs: Outputs = None,
) -> Any:
    """The power of two with the nearest exponent, which is at most `m`.

    Of the `n` bits, `sign` and `with_zero` take one each, and the rest count exponents down from
    `m`. With `with_zero`, what is smaller still becomes 0. The gradient passes straight through
    or, with `ste_fine_grained`, only where `x` is neither too large nor of a sign that is left out.
    Without `quantize`, the result is `x` itself.
    """
    if not quantize:
        return x
    return bases.pow2_quantize(x, sign, with_zero, n, m, ste_fine_grained, outputs=outputs)


def min_max_quantize(
    x: Operand,
    qr_min: Operand,
    qr_max: Operand,
    ql_min: Operand,
    ql_max: Operand,
    decay: float = 0.999,
    x_min_max: bool = False,
    ema: bool = False,
    ste_fine_grained: bool = True,
    eps: float = 0.01,
    quantize: bool = True,
    outputs: Outputs = None,
) -> Any:
    """Spread the levels `ql_min` to `ql_max` from `qr_min` to `qr_max`, and take the nearest.

    The range is at least `eps` wide, and shifts so that 0 is a level. With `x_min_max`, each
    forward pass first sets it to that of `x` or, with `ema` too, moves it there by `1 - decay`.
    With neither flag it is learned: each end gets the gradient of the elements beyond it. That of
    `x` passes straight through or, with `ste_fine_grained`, only within the range. Without
    `quantize`, the result is `x` itself.
    """
    if not quantize:
        return x
    options = decay, x_min_max, ema, ste_fine_grained, eps
    return bases.min_max_quantize(x, qr_min, qr_max, ql_min, ql_max, *options, outputs=outputs)


def quantize_linear(
    x: Operand,
    scale: Operand,
    zero_point: Operand,
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    dtype: DTypeLike = np.int8,
) -> Any:
    """`round(x / scale) + zero_point`, held within the range of the integer type `dtype`.

    `narrow_range` leaves out that type's lowest value, and `round_mode` may be `"HALF_TO_EVEN"`.
    The result is still of a float type, and `zero_point` is rounded in place. The gradient is that
    of `x / scale + zero_point`.
    """
    number = type_number(dtype)
    return bases.quantize_linear(x, scale, zero_point, round_mode, narrow_range, number)
