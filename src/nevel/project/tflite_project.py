"""A TFLite file in the place of a project. It takes the data of the model that it came from."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nevel.convert.tflite.layout import moved_axes
from nevel.convert.tflite.reading import read_graph
from nevel.engine.compiled import Runtime
from nevel.project.loaded_project import LoadedProject
from nevel.serving import Model, Port
from nevel.serving.tflite import TfliteRunner


class TfliteProject(LoadedProject):
    @staticmethod
    def model_in(path: Path) -> Model:
        return Model(str(path), _ChannelsFirst(path))


class _ChannelsFirst:
    """Its images have their channels where nnabla has them, and its numbers are the real ones."""

    def __init__(self, path: Path) -> None:
        graph = read_graph(path)
        self._file = TfliteRunner(graph, str(path), Runtime(), raw_ends=False)
        self._fed, given = moved_axes(path, graph)
        pairs = zip(self._file.outputs, graph.outputs, strict=True)  # one may have been renamed
        self._given = {name: given[y.name] for name, y in pairs if y.name in given}
        self.inputs = _ports(self._file.inputs, self._fed)
        self.outputs = _ports(self._file.outputs, self._given)

    def run(self, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        moved = {
            name: np.ascontiguousarray(np.moveaxis(x, self._fed[name], -1))
            for name, x in arrays.items()
            if name in self._fed
        }
        return [
            np.moveaxis(y, -1, self._given[name]) if name in self._given else y
            for name, y in zip(self.outputs, self._file.run({**arrays, **moved}), strict=True)
        ]


def _ports(ports: Mapping[str, Port], axes: Mapping[str, int]) -> dict[str, Port]:
    found = dict(ports)
    for name in ports.keys() & axes.keys():
        *sizes, channels = ports[name].shape or ()
        sizes.insert(axes[name], channels)
        found[name] = Port(tuple(sizes), ports[name].dtype)
    return found
