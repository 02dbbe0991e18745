"""ONNX files, to and from a `Model`. Neither direction runs a kernel or imports PyTorch."""

from nevel.convert.errors import ConversionError, UnsupportedError
from nevel.convert.onnx.exporting import DEFAULT_OPSET, EXPORT_OPSETS, EXPORT_RULES, export_onnx
from nevel.convert.onnx.importing import IMPORT_OPSETS, IMPORT_RULES, import_onnx

__all__ = [
    "DEFAULT_OPSET",
    "EXPORT_OPSETS",
    "EXPORT_RULES",
    "IMPORT_OPSETS",
    "IMPORT_RULES",
    "ConversionError",
    "UnsupportedError",
    "export_onnx",
    "import_onnx",
]
