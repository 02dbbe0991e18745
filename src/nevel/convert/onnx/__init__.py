"""ONNX files, to and from a `Model`. Neither direction runs a kernel or imports PyTorch."""

from typing import TYPE_CHECKING

from nevel.convert.errors import ConversionError, UnsupportedError
from nevel.convert.onnx.importing import IMPORT_RULES, import_onnx

__all__ = [
    "DEFAULT_OPSET",
    "EXPORT_OPSETS",
    "EXPORT_RULES",
    "IMPORT_RULES",
    "ConversionError",
    "UnsupportedError",
    "export_onnx",
    "import_onnx",
]

if TYPE_CHECKING:
    from nevel.convert.onnx.exporting import DEFAULT_OPSET, EXPORT_OPSETS, EXPORT_RULES, export_onnx
else:

    def __getattr__(name: str) -> object:
        """Exporting builds graphs, whose modules `nevel.load` must not wait for."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from nevel.convert.onnx import exporting

        return getattr(exporting, name)
