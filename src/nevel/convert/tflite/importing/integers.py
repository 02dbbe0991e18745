"""Quantised tensors, as the real numbers that they stand for.

An operator computes on those in float32, and its result is rounded to the steps of its tensor.
Where a result is nearly halfway, TFLite's kernels may differ from that, and from each other.
"""

import numpy as np

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.values import FLOAT, Value, apply, constant, weight
from nevel.convert.tflite.graph import Tensor
from nevel.ops.quantization import INTEGER_TYPES
from nevel.ops.type_numbers import type_number


def stored(x: Tensor) -> Value:
    """A constant. Quantised and half-precision weights become float32, and can be trained."""
    assert x.array is not None
    if x.quantization is None:
        return weight(x.name, x.array.astype(FLOAT, copy=False) if x.dtype.kind == "f" else x.array)
    scale, zero_point, axis = x.quantization
    along = [-1 if each == axis else 1 for each in range(x.ndim)]
    steps = x.array.astype(FLOAT) - np.array(zero_point, FLOAT).reshape(along)
    return weight(x.name, np.asarray(steps * np.array(scale, FLOAT).reshape(along)))


def to_steps(real: Value, like: Tensor) -> Value:
    """The integers that the tensor `like` has for these numbers."""
    if like.quantization is None:
        return real
    if (number := type_number(like.dtype)) not in INTEGER_TYPES:
        raise Refusal(f"nevel cannot round to {like.dtype}")
    steps = apply("QuantizeLinear", real, *_terms(like, real.ndim), dtype=number)
    return steps.typed(like.dtype)


def to_real(steps: Value, like: Tensor) -> Value:
    if like.quantization is None:
        return steps
    return apply("DequantizeLinear", steps, *_terms(like, steps.ndim)).typed(FLOAT)


def rounded(real: Value, like: Tensor) -> Value:
    return to_real(to_steps(real, like), like)


def _terms(x: Tensor, rank: int) -> list[Value]:
    """The scale and the zero point."""
    assert x.quantization
    scale, zero_point, _ = x.quantization
    if len(scale) > 1:
        raise Refusal(f"{x.name!r} has several scales, which only a constant may")
    return [constant(number, FLOAT).reshape(*[1] * rank) for number in (*scale, *zero_point)]
