"""A draft, stored as an ONNX file.

A message copies every array that it is given, and serialising it copies them again. So the weights
stay out of the message, and are written after it one at a time, as further fields of its graph.
"""

import os
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import nevel
from nevel.convert.onnx.exporting.draft import Draft, Entry, Sizes
from nevel.formats import limits
from nevel.formats.atomic import atomic_write


def write(path: str | os.PathLike[str], draft: Draft, name: str, ir_version: int) -> None:
    head = onnx.ModelProto(
        ir_version=ir_version,
        opset_import=[helper.make_opsetid("", draft.opset)],
        producer_name="nevel",
        producer_version=nevel.__version__,
    ).SerializeToString()
    graph = _graph(draft, name or "network").SerializeToString()
    weights = [(_weight_head(key, array), array) for key, array in draft.weights.items()]
    size = len(graph) + sum(len(start) + array.nbytes for start, array in weights)
    limits.check_size(os.fspath(path), len(head) + size, limits.PROTOBUF_BYTES)
    with atomic_write(path) as file:
        file.write(head + _field_head(onnx.ModelProto.GRAPH_FIELD_NUMBER, size) + graph)
        for start, array in weights:
            file.write(start)
            file.write(np.ascontiguousarray(array, "<f4").ravel().data)


def _graph(draft: Draft, name: str) -> onnx.GraphProto:
    # As nodes, and not initializers, these do not look like weights to whoever trains the model.
    literals = [
        Entry("Constant", [], [key], {"value": numpy_helper.from_array(array)})
        for key, array in draft.literals.items()
    ]
    nodes = [
        helper.make_node(kind, inputs, outputs, outputs[0], **_plain(attributes))
        for kind, inputs, outputs, attributes in (*literals, *draft.entries)
    ]
    return helper.make_graph(nodes, name, _declared(draft.inputs), _declared(draft.outputs))


def _plain(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        name: int(value) if type(value) is bool else value for name, value in attributes.items()
    }


def _declared(ends: dict[str, Sizes]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in ends.items()]


def _weight_head(name: str, array: np.ndarray) -> bytes:
    """An initializer field of a graph, up to the first byte of its values."""
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=onnx.TensorProto.FLOAT)
    start = tensor.SerializeToString()
    start += _field_head(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, array.nbytes)
    return _field_head(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(start) + array.nbytes) + start


def _field_head(number: int, length: int) -> bytes:
    """Protobuf's tag for a field that has a length, and then that length, as two varints."""
    head = bytearray()
    for value in (number << 3 | 2, length):
        while value > 0x7F:
            head.append(value & 0x7F | 0x80)
            value >>= 7
        head.append(value)
    return bytes(head)
