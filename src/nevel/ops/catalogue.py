"""The ops and dtypes as plain dictionaries, for programs that look them up by name."""

from typing import Any

import numpy as np

from nevel.ops import REGISTRY
from nevel.ops.declare import REQUIRED, Derived, Op
from nevel.ops.type_numbers import type_number

_TYPES = {"int": "int64", "Ints": "repeated int64", "Floats": "repeated float", "str": "string"}

int_to_np_dtype = {np.dtype(code).num: np.dtype(code).type for code in "?bBhHiIlLqQfdge"}
_DTYPES: list[type] = [bool, *int_to_np_dtype.values()]
np_dtpye_to_int = {dtype: type_number(dtype) for dtype in _DTYPES}  # nnabla's spelling


def _describe(op: Op) -> dict[str, Any]:
    inputs = {
        each.name: {"optional": each.optional, "variadic": each.variadic} for each in op.inputs
    }
    arguments: dict[str, Any] = {}
    for name, argument in op.arguments.items():
        arguments[name] = {"type": _TYPES.get(argument.kind, argument.kind)}
        if argument.default is not REQUIRED and not isinstance(argument.default, Derived):
            arguments[name]["default"] = repr(argument.default)
    doc = op.kernel.__doc__
    return {"snake_name": op.snake_name, "doc": doc, "inputs": inputs, "arguments": arguments}


def get_function_info() -> dict[str, dict[str, Any]]:
    """Each function's name in Python, description, inputs and arguments, by its type name."""
    return {name: _describe(op) for name, op in REGISTRY.items()}


def get_category_info() -> dict[str, dict[str, dict[str, Any]]]:
    """The same, grouped by family."""
    families: dict[str, dict[str, Any]] = {}
    for name, op in REGISTRY.items():
        families.setdefault(op.kernel.__module__.rpartition(".")[2], {})[name] = _describe(op)
    return families
