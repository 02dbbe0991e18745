"""One rule per function, one module per family. Importing this package fills `RULES`."""

from nevel.convert.onnx.exporting.rules import (  # noqa: F401
    arrangement,
    convolution,
    elementwise,
    generators,
    images,
    indexing,
    linear,
    losses,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    signals,
)
from nevel.convert.onnx.exporting.rules.table import RULES

__all__ = ["RULES"]
