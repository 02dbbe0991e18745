"""Quantised models. Their integers are floats here, so training passes straight through them."""

import ml_dtypes
import numpy as np
from onnx import helper

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.rules.convolution import conv
from nevel.convert.onnx.importing.rules.linear import matmul
from nevel.convert.onnx.importing.rules.table import rule
from nevel.convert.onnx.importing.rules.windows import Ints
from nevel.convert.onnx.importing.values import FLOAT, Value, apply, constant, is_integer, weight

_UINT8, _INT32 = np.dtype(np.uint8), np.dtype(np.int32)


def _spread(term: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or zero point that broadcasts to `x`: one number, one per slice, or one per block."""
    term = term.fixed()
    if not block_size:
        return term.along(axis if term.size > 1 else 0, x.ndim) if x.ndim else term.reshape()
    blocks = np.arange(x.shape[axis]) // block_size
    if term.array is not None:
        return term.holding(term.array.take(blocks, axis))
    return apply("Gather", term, constant(blocks), axis=x.axis(axis))


@rule("QuantizeLinear", ignores=("saturate",))
def quantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(output_dtype) if output_dtype else _UINT8
    if not is_integer(dtype := zero.dtype if zero else dtype):
        raise Refusal(f"nevel cannot round to {dtype.name}")
    terms = [
        _spread(term, x, axis, block_size)
        for term in (scale, zero or scale.holding(np.zeros(scale.shape)))
    ]
    wide = dtype if dtype.kind in "iu" else _INT32
    y = apply("QuantizeLinear", x, *terms, round_mode="HALF_TO_EVEN", dtype=wide.num)
    limits = ml_dtypes.iinfo(dtype)
    return (y if wide == dtype else y.clip(limits.min, limits.max)).typed(dtype)


@rule("DequantizeLinear", ignores=("output_dtype",), direct=True)
def dequantize_linear(
    x: Value, scale: Value, zero: Value | None = None, *, axis: int = 1, block_size: int = 0
) -> Value:
    """Quantised weights become float ones, which can be trained."""
    zero = zero or scale.holding(np.zeros(scale.shape))
    scale, zero = (_spread(term, x, axis, block_size) for term in (scale, zero))
    if x.array is None or scale.array is None or zero.array is None:
        return apply("DequantizeLinear", x, scale, zero).typed(scale.dtype)
    array = (x.array.astype(FLOAT) - zero.array.astype(FLOAT)) * scale.array.astype(FLOAT)
    return weight("", np.asarray(array)).typed(scale.dtype)


def _centred(x: Value, zero: Value | None, axis: int) -> Value:
    if zero is None:
        return x
    return x - (_spread(zero, x, axis, 0) if zero.ndim < 2 else zero)


@rule("MatMulInteger")
def matmul_integer(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1)).typed(_INT32)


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
    x, w = _centred(x, x_zero, 1), _centred(w, w_zero, 0)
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
    product = matmul_integer(a, b, a_zero, b_zero) * (rows.fixed() * b_scale.fixed())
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
    x, w = _centred(x, x_zero, 1), _centred(w, w_zero, 0)
    y = conv(
        x, w, b, auto_pad=auto_pad, group=group, pads=pads, strides=strides, dilations=dilations
    )
    return quantize_linear(y * (x_scale.fixed() * _spread(w_scale, y, 1, 0)), y_scale, y_zero)
