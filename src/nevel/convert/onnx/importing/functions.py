"""ONNX functions: those of a model, and those by which the standard defines an operator.

A schema is typed `Any` here, because onnx's stubs lack the members for functions.
"""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx import AttributeProto, helper

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.folding import type_of
from nevel.convert.onnx.importing.values import Value


def has_definition(schema: Any) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def resolved(node: onnx.NodeProto, outer: Mapping[str, AttributeProto]) -> onnx.NodeProto:
    """A node of a function, with the caller's attributes in place of references to them."""
    if not any(each.ref_attr_name for each in node.attribute):
        return node
    made = helper.make_node(
        node.op_type, node.input, node.output, domain=node.domain, overload=node.overload
    )
    for each in node.attribute:
        if (given := outer.get(each.ref_attr_name) if each.ref_attr_name else each) is not None:
            made.attribute.append(given)
            made.attribute[-1].name = each.name
    return made


def without(node: onnx.NodeProto, absent: set[str]) -> onnx.NodeProto:
    """A node of a function, without the optional inputs that the caller left out."""
    if not absent.intersection(node.input):
        return node
    made = onnx.NodeProto()
    made.CopyFrom(node)
    made.input[:] = ["" if name in absent else name for name in node.input]
    return made


def definition(
    schema: Any, node: onnx.NodeProto, inputs: list[Value | None], opset: int
) -> onnx.FunctionProto:
    """The simpler nodes by which the standard defines an operator."""

    def nearest(versions: list[int]) -> int:
        return max((each for each in versions if each <= opset), default=min(versions))

    if schema.has_context_dependent_function:
        version = nearest(schema.context_dependent_function_opset_versions)
        types = [type_of(x).SerializeToString() for x in inputs]
        text = node.SerializeToString()
        data = schema.get_context_dependent_function_with_opset_version(version, text, types)
    else:
        data = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    if not data:
        raise Refusal("ONNX does not define it for these inputs and attributes")
    return onnx.FunctionProto.FromString(data)
