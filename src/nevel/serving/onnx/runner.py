"""An ONNX file as a `Runner`: its ports, and what can be refused before any request."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

import numpy as np
import onnx

from nevel.convert.errors import Refusal, Refusals
from nevel.convert.onnx.importing.deferral import Tensor
from nevel.convert.onnx.importing.folding import can_fold
from nevel.convert.onnx.importing.inputs import batch_names, declared_shape
from nevel.convert.onnx.importing.nodes import Context, Graph
from nevel.convert.onnx.importing.purpose import is_real, loading
from nevel.convert.onnx.importing.source import Source, opsets_of
from nevel.engine.compiled import Runtime
from nevel.serving.model import Port
from nevel.serving.onnx.chain import Chain, Shared
from nevel.serving.onnx.control import hosting


class OnnxRunner:
    def __init__(self, path: str | os.PathLike[str], runtime: Runtime) -> None:
        source, refusals = Source(path, mapped=True), Refusals()
        with loading(), source.reading():
            graph = Graph.main(source)
            _Survey(source, refusals).add(graph, set())
        fed = [each for each in source.model.graph.input if each.name not in graph.weights]
        self.inputs = _ports(fed, "Input", refusals)
        self.outputs = _ports(_typed_outputs(source.model), "Output", refusals)
        refusals.report(f"{source.name}: nevel cannot run all of it:")

        shapes = [port.shape or () for port in self.inputs.values()]
        names = [size for shape in shapes for size in shape if isinstance(size, str)]
        batches = batch_names(names, [shape for shape in shapes if len(shape) > 1])
        shared = Shared(source, runtime, hosting, batches)
        self._chain = Chain(shared, graph, list(self.inputs), {})
        self._patterns = [port.shape for port in self.inputs.values()]
        self._places = [graph.outputs.index(name) for name in self.outputs]

    def run(self, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        given = zip(arrays.values(), self._patterns, strict=True)
        tensors = [Tensor(x, (None,) * x.ndim if marks is None else marks) for x, marks in given]
        with np.errstate(all="ignore"):
            results = self._chain(*tensors)
        return [results[place].array for place in self._places]


def _typed_outputs(model: onnx.ModelProto) -> Iterable[onnx.ValueInfoProto]:
    """A file should say what its outputs are. If it does not, that is inferred."""
    if all(each.type.WhichOneof("value") for each in model.graph.output):
        return model.graph.output
    try:
        return onnx.shape_inference.infer_shapes(model).graph.output
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return model.graph.output


def _ports(ends: Iterable[onnx.ValueInfoProto], role: str, refusals: Refusals) -> dict[str, Port]:
    ports = {}
    for end in ends:
        kind = end.type.tensor_type
        is_known = kind.elem_type in onnx.helper.get_all_tensor_dtypes()
        if is_known and is_real(dtype := onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)):
            shape = tuple(declared_shape(end.name, kind)) if kind.HasField("shape") else None
            ports[end.name] = Port(shape, dtype)
        else:
            refusals.add(role, "it is no tensor of floats, integers or booleans", end.name)
    return ports


class _Survey:
    """Finds the nodes that no request could get through, in all branches and functions."""

    def __init__(self, source: Source, refusals: Refusals) -> None:
        self._source, self._refusals = source, refusals
        self._functions = list[onnx.FunctionProto]()

    def add(self, graph: Graph, constants: set[str]) -> None:
        """`constants` are the names whose values may be known without any data."""
        constants = constants | graph.weights.keys()
        for node in graph.nodes:
            is_constant = node.kind in ("Shape", "Size") or constants.issuperset(node.reads)
            constants.update(node.outputs if is_constant else ())
            try:
                if node.is_outdated or not (
                    node.has_translation or (is_constant and can_fold(node))
                ):
                    raise node.objection()
                if node.rule and node.kind != "Constant":
                    node.rule.check(node.attributes, node.defaults)
            except Refusal as refusal:
                self._refusals.add(node.label, refusal, node.name)
            for body in node.graphs():
                self.add(body, constants)
            if node.function:
                self._add_function(node.function)

    def _add_function(self, function: onnx.FunctionProto) -> None:
        if function not in self._functions:
            self._functions.append(function)
            context = Context(self._source, {**self._source.opsets, **opsets_of(function)})
            self.add(Graph(context, function.node, [], list(function.output)), set(function.input))
