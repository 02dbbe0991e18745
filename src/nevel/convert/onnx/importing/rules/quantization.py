"""Quantised models. Their integers are computed as floats, so training passes straight through."""

import math

import ml_dtypes
import numpy as np
from onnx import helper

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.purpose import DOUBLE, FLOAT, for_load, is_integer
from nevel.convert.onnx.importing.rules.casts import cast
from nevel.convert.onnx.importing.rules.convolution import conv
from nevel.convert.onnx.importing.rules.linear import matmul
from nevel.convert.onnx.importing.rules.table import rule
from nevel.convert.onnx.importing.rules.windows import Ints
from nevel.convert.onnx.importing.values import (
    EXACT_INTEGERS,
    Value,
    apply,
    constant,
    filled,
    weight,
)
from nevel.engine.sizes import is_open
from nevel.ops.type_numbers import type_number

_UINT8, _INT32 = np.dtype(np.uint8), np.dtype(np.int32)


def _spread(term: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or zero point that broadcasts to `x`: one number, one per slice, or one per block."""
    term = term.fixed()
    if not block_size:
        return term.along(axis if term.size > 1 else 0, x.ndim) if x.ndim else term.reshape()
    blocks = np.arange(int(x.shape[axis])) // block_size
    if term.array is not None and term.is_copied_at_once:
        return term.holding(term.array.take(blocks, axis))
    return apply("Gather", term, constant(blocks), axis=x.axis(axis))


def _zeros(scale: Value) -> Value:
    return filled(scale.shape, 0, FLOAT) if for_load() else scale.holding(np.zeros(scale.shape))


@rule("QuantizeLinear")
def quantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(output_dtype) if output_dtype else _UINT8
    dtype, x = zero.dtype if zero else dtype, cast(x, FLOAT)
    terms = [_spread(term, x, axis, block_size) for term in (scale, zero or _zeros(scale))]
    if not is_integer(dtype):
        if not for_load():
            raise Refusal(f"nevel cannot round to {dtype.name}")
        return cast(x / terms[0] + terms[1], dtype, saturate)
    wide = dtype if dtype.kind in "iu" else _INT32
    terms = [term.fitted(x.shape) for term in terms]
    y = apply("QuantizeLinear", x, *terms, round_mode="HALF_TO_EVEN", dtype=type_number(wide))
    limits = ml_dtypes.iinfo(dtype)
    return (y if wide == dtype else y.clip(limits.min, limits.max)).typed(dtype)


@rule("DequantizeLinear", direct=True)
def dequantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    """Quantised weights become float ones, which can be trained."""
    dtype = helper.tensor_dtype_to_np_dtype(output_dtype) if output_dtype else scale.dtype
    scale, zero = (_spread(term, x, axis, block_size) for term in (scale, zero or _zeros(scale)))
    if for_load() or x.array is None or scale.array is None or zero.array is None:
        terms = (term.fitted(x.shape) for term in (scale, zero))
        return apply("DequantizeLinear", cast(x, FLOAT), *terms).typed(dtype)
    array = (x.array.astype(FLOAT) - zero.array.astype(FLOAT)) * scale.array.astype(FLOAT)
    return weight("", np.asarray(array)).typed(dtype)


def _centred(x: Value, zero: Value | None, axis: int, terms: int) -> Value:
    """In floats that hold a sum of so many products exactly."""
    if for_load():
        x = cast(x, FLOAT if not is_open(terms) and terms * 255**2 <= EXACT_INTEGERS else DOUBLE)
    if zero is None:
        return x
    return x - (_spread(zero, x, axis, 0) if zero.ndim < 2 else zero)


@rule("MatMulInteger")
def matmul_integer(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    terms = a.shape[-1]
    return matmul(_centred(a, a_zero, -2, terms), _centred(b, b_zero, -1, terms)).typed(_INT32)


@rule("ConvInteger", ignores=("kernel_shape",))
def conv_integer(
    x: Value,
    w: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    *,
    auto_pad: str,
    group: int,
    pads: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
) -> Value:
    terms = math.prod(w.shape[1:])
    x, w = _centred(x, x_zero, 1, terms), _centred(w, w_zero, 0, terms)
    y = conv(x, w, auto_pad=auto_pad, group=group, pads=pads, strides=strides, dilations=dilations)
    return y.typed(_INT32)


@rule("QLinearMatMul")
def qlinear_matmul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    rows = a_scale.reshape(-1, 1) if a_scale.ndim == 1 and a_scale.size > 1 else a_scale
    product = cast(matmul_integer(a, b, a_zero, b_zero), FLOAT) * (rows.fixed() * b_scale.fixed())
    return quantize_linear(product, y_scale, y_zero, axis=-2)


@rule("QLinearConv", ignores=("kernel_shape",))
def qlinear_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    b: Value | None = None,
    *,
    auto_pad: str,
    group: int,
    pads: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
) -> Value:
    terms = math.prod(w.shape[1:])
    x, w = _centred(x, x_zero, 1, terms), _centred(w, w_zero, 0, terms)
    y = conv(
        x, w, b, auto_pad=auto_pad, group=group, pads=pads, strides=strides, dilations=dilations
    )
    return quantize_linear(
        cast(y, FLOAT) * (x_scale.fixed() * _spread(w_scale, y, 1, 0)), y_scale, y_zero
    )
