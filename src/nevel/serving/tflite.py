"""A TFLite file, as a network whose inputs and outputs have the types that the file declares."""

from collections.abc import Mapping

import numpy as np

from nevel.base.errors import GraphError
from nevel.convert.tflite.graph import Graph, Tensor
from nevel.convert.tflite.importing import model_of
from nevel.engine.compiled import Runtime
from nevel.formats.errors import ModelError
from nevel.serving.errors import LoadError
from nevel.serving.model import Port
from nevel.serving.networks.runner import NetworkRunner


class TfliteRunner:
    def __init__(self, graph: Graph, path: str, runtime: Runtime, raw_ends: bool = True) -> None:
        """Without `raw_ends`, quantised inputs and outputs are the real numbers they stand for."""
        model = model_of(graph, path, raw_ends)
        (network,), (executor,) = model.proto.network, model.proto.executor
        try:
            self._network = NetworkRunner(network, executor, model.parameters, runtime)
        except (GraphError, ModelError) as error:
            raise LoadError(f"{path}: {error}") from None
        inputs = [x for x in graph.inputs if x.name in self._network.inputs]
        self.inputs = {x.name: _typed(self._network.inputs[x.name], x, raw_ends) for x in inputs}
        outputs = zip(self._network.outputs.items(), graph.outputs, strict=True)
        self.outputs = {name: _typed(port, y, raw_ends) for (name, port), y in outputs}

    def run(self, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        floats = {name: x.astype(np.float32, copy=False) for name, x in arrays.items()}
        pairs = zip(self._network.run(floats), self.outputs.values(), strict=True)
        return [y.astype(port.dtype, copy=False) for y, port in pairs]


def _typed(port: Port, x: Tensor, is_raw: bool) -> Port:
    return port if x.quantization and not is_raw else Port(port.shape, x.dtype)
