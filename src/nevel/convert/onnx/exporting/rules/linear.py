"""Matrix products, and the other functions of matrices."""

import math

import numpy as np

from nevel.convert.onnx.exporting.rules.quantization import binarized
from nevel.convert.onnx.exporting.rules.table import RULES, rule
from nevel.convert.onnx.exporting.tensors import Tensor, constant, each, ints, node

RULES.update(
    Einsum=lambda x, equation, result: node("Einsum", result, *x, equation=equation),
    BatchDet=lambda x, result: node("Det", result, x),
    BatchLogdet=lambda x, result: each("Log", abs(node("Det", result, x))),
    EyeLike=lambda x, k: each("EyeLike", x, k=k),
)


@rule("Affine")
def affine(x: Tensor, weight: Tensor, bias: Tensor | None, base_axis: int) -> Tensor:
    rows = x.reshape(math.prod(x.shape[:base_axis]), weight.shape[0])
    columns = weight.reshape(weight.shape[0], -1)
    terms = [rows, columns] if bias is None else [rows, columns, bias.reshape(-1)]
    return node("Gemm", (rows.shape[0], columns.shape[1]), *terms)


@rule("BinaryConnectAffine", "BinaryWeightAffine")
def binary_affine(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    base_axis: int,
    quantize_zero_to: float,
    alpha: Tensor | None = None,
) -> Tensor:
    binary = binarized(weight, quantize_zero_to, None if alpha is None else [0])
    return affine(x, binary, bias, base_axis)


@rule("BatchMatmul")
def batch_matmul(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    return (a.move(-1, -2) if transpose_a else a) @ (b.move(-1, -2) if transpose_b else b)


@rule("MatrixDiag")
def matrix_diag(x: Tensor) -> Tensor:
    return constant(np.eye(x.shape[-1], dtype=bool)).choose(x.reshape(*x.shape, 1), 0)


@rule("MatrixDiagPart")
def matrix_diag_part(x: Tensor) -> Tensor:
    side = x.shape[-1]
    return x.reshape(*x.shape[:-2], side * side).cut(-1, 0, None, side + 1)


@rule("Trilu")
def trilu(x: Tensor, k: int, upper: bool, opset: int) -> Tensor:
    if opset >= 14:
        return each("Trilu", x, ints(k), upper=upper)
    return constant((np.triu if upper else np.tril)(np.ones(x.shape[-2:], bool), k)).choose(x, 0)
