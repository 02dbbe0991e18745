"""Counts the arithmetic of a forward pass, from shapes alone."""

import math
from collections.abc import Callable, Mapping

from nevel.graph import Function, walk
from nevel.measure.errors import MeasurementError
from nevel.measure.estimator import Estimator
from nevel.measure.names import key_of
from nevel.measure.replica import Graph, roots_of
from nevel.measure.sizes import is_parameter

Rule = Callable[[Function], float]


class FLOPsEstimator(Estimator):
    """The floating-point operations for one sample. A multiply-add counts as two.

    `rules` adds to the built-in ones: for a type name, what counts one function's whole batch.
    """

    def __init__(self, rules: Mapping[str, Rule] | None = None) -> None:
        self.rules = {**_BY_NAME, **(rules or {})}

    def predict(self, model: Graph) -> float:
        nodes = walk.forward_order(roots_of(model))
        leaves = (v for node in nodes for v in node._inputs if v.parent is None and v.ndim)
        batch_size = next((v.shape[0] for v in leaves if not is_parameter(v)), 1)
        return sum(map(self._count, nodes)) / max(batch_size, 1)

    def _count(self, f: Function) -> float:
        family = f.op.kernel.__module__.removeprefix("nevel.ops.")
        if (rule := self.rules.get(f.name, _BY_FAMILY.get(family))) is None:
            raise MeasurementError(
                f"There is no rule for the FLOPs of {key_of(f)}. "
                f"Give one as FLOPsEstimator(rules={{{f.name!r}: lambda function: ...}})."
            )
        return rule(f)


def _size(f: Function, name: str) -> int:
    """The elements of an input, which may be absent."""
    declared = any(each.name == name for each in f.op.inputs)
    return math.prod(shape) if declared and (shape := f.call.shape_of(name)) is not None else 0


def _products(f: Function, multiplications: int) -> int:
    """A sum of n products has n - 1 additions, and one more for a bias."""
    return 2 * multiplications - (0 if _size(f, "bias") else f.outputs[0].size)


def _affine(f: Function) -> int:
    return _products(f, f.outputs[0].size * f.call.shape_of("weight")[0])


def _convolution(f: Function) -> int:
    return _products(f, f.outputs[0].size * math.prod(f.call.shape_of("weight")[1:]))


def _deconvolution(f: Function) -> int:
    return _products(f, f.inputs[0].size * math.prod(f.call.shape_of("weight")[1:]))


def _fused_convolution(f: Function) -> int:
    activates = f.arguments["nonlinearity"] != "identity"
    more = 2 * bool(_size(f, "mean")) + bool(_size(f, "z")) + activates
    return _convolution(f) + more * f.outputs[0].size


def _batch_matmul(f: Function) -> int:
    depth = f.inputs[0].shape[-2 if f.arguments["transpose_a"] else -1]
    return _products(f, f.outputs[0].size * depth)


def _recurrent(f: Function) -> int:
    """The products alone: each weight is used once for each step of each sequence."""
    return 2 * math.prod(f.inputs[0].shape[:2]) * (_size(f, "weight_l0") + _size(f, "weight"))


def _pooling(f: Function) -> int:
    return f.outputs[0].size * math.prod(f.arguments["kernel"])


def _joining(f: Function) -> int:
    return (len(f._inputs) - 1) * f.outputs[0].size


def _per_element(operations: int) -> Rule:
    return lambda f: operations * max(each.size for each in (*f._inputs[:1], *f.outputs))


_QUANTIZED = ("", "BinaryConnect", "BinaryWeight", "INQ")

_BY_NAME: dict[str, Rule] = {
    **{f"{kind}Affine": _affine for kind in _QUANTIZED},
    **{f"{kind}Convolution": _convolution for kind in (*_QUANTIZED, "Depthwise", "Deformable")},
    **dict.fromkeys(["Deconvolution", "DepthwiseDeconvolution"], _deconvolution),
    **dict.fromkeys(["RNN", "LSTM", "GRU"], _recurrent),
    **dict.fromkeys(["MaxPooling", "AveragePooling", "SumPooling"], _pooling),
    **dict.fromkeys(["AddN", "MulN"], _joining),
    "BatchMatmul": _batch_matmul,
    "FusedConvolution": _fused_convolution,
    "FusedBatchNormalization": lambda f: (3 + bool(_size(f, "z"))) * f.outputs[0].size,
    "GlobalAveragePooling": _per_element(1),
    "Unpooling": _per_element(0),
    "Dropout": _per_element(1),
}

# fmt: off
_BY_FAMILY: dict[str, Rule] = {
    **dict.fromkeys(
        ["arrangement", "control", "distributions", "generators", "indexing", "jitter", "masking",
         "repetition", "sequences", "slicing"],
        _per_element(0),
    ),
    **dict.fromkeys(
        ["activations", "arithmetic", "cumulative", "integers", "logic", "losses", "metrics",
         "quantization", "reductions", "resizing", "rounding", "selection", "trigonometry"],
        _per_element(1),
    ),
    **dict.fromkeys(["normalization", "rescaling", "standardization"], _per_element(2)),
}
"""For the other ops, by the module of `nevel.ops` that declares them."""
# fmt: on
