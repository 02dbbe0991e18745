"""A network as plain lists, and the `Model` that stores it."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nevel.convert.onnx.graphs import Names, view_key
from nevel.convert.onnx.importing.values import Step, Value, steps_behind
from nevel.engine.array import Shape
from nevel.formats import schema
from nevel.formats.model import Model
from nevel.formats.parameters import SavedParameter
from nevel.models.nnp.arguments import write_arguments
from nevel.models.nnp.contents import describe_executor


class Entry(NamedTuple):
    name: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    arguments: dict[str, Any]


class Draft:
    """The inputs and outputs keep their names, and the other variables do where they can."""

    def __init__(
        self, inputs: Mapping[str, Value], outputs: Mapping[str, Value], batch_size: int
    ) -> None:
        self.batch_size = batch_size
        self.shapes: dict[str, Shape] = {name: x.shape for name, x in inputs.items() if x.step}
        self.inputs, self.outputs = list(self.shapes), list[str]()
        self.parameters: dict[str, SavedParameter] = {}
        self.entries: list[Entry] = []
        self._names, self._scopes = Names([*self.inputs, *outputs]), set[str]()
        self._named: dict[Hashable, str] = {(inputs[name].step, 0): name for name in self.inputs}

        steps = steps_behind(outputs.values())
        read = {(x.step, x.index) for step in steps for x in step.inputs}
        for name, y in outputs.items():
            # A network's outputs are the variables that a function writes and none reads.
            if y.step is None or (y.step, y.index) in read or (y.step, y.index) in self._named:
                steps.append(Step("Identity", [y], {}, [y.shape]))
                y = Value(y.shape, y.dtype, steps[-1])
            self.outputs.append(self._names.fresh(name) if name in self.inputs else name)
            self._named[y.step, y.index] = self.outputs[-1]
        for step in steps:
            if step.kind:
                self._add(step)

    def as_model(self, name: str) -> Model:
        network = schema.Network(name=name, batch_size=self.batch_size)
        for key, shape in self.shapes.items():
            kind = "Parameter" if key in self.parameters else "Buffer"
            network.variable.add(name=key, type=kind, shape=schema.Shape(dim=shape))
        ends = {key: place for place, key in enumerate(self.outputs)}
        network.variable.sort(key=lambda each: ends.get(each.name, -1))
        for entry in self.entries:
            wiring = {"input": entry.inputs, "output": entry.outputs}
            write_arguments(
                network.function.add(name=entry.name, type=entry.kind, **wiring), entry.arguments
            )
        executor = describe_executor(
            {"name": name, "network": name}, network, self.inputs, self.outputs
        )
        return Model(schema.NNablaProtoBuf(network=[network], executor=[executor]), self.parameters)

    def _add(self, step: Step) -> None:
        name, outputs = self._names.fresh(f"@{step.kind}"), []
        inputs = [
            self._named[x.step, x.index] if x.step else self._parameter(x) for x in step.inputs
        ]
        for index, shape in enumerate(step.shapes):
            if (step, index) not in self._named:
                self._named[step, index] = self._names.fresh(step.names.get(index, f"{name}_out"))
            outputs.append(self._named[step, index])
            self.shapes[outputs[-1]] = shape
        self.entries.append(Entry(name, step.kind, inputs, outputs, dict(step.arguments)))

    def _parameter(self, x: Value) -> str:
        assert x.array is not None
        if (key := view_key(x.array)) not in self._named:
            name = self._named[key] = self._parameter_name(x.name or "constant")
            self.parameters[name] = SavedParameter(
                x.array.astype(np.float32, copy=False), x.learned
            )
            self.shapes[name] = x.shape
        return self._named[key]

    def _parameter_name(self, wish: str) -> str:
        """Slashes make scopes, and nothing can be both a scope and a parameter."""
        parts = [part for part in wish.replace("\0", "").split("/") if part.strip(".")] or [
            "weight"
        ]
        scopes = ["/".join(parts[:count]) for count in range(1, len(parts))]
        if any(scope in self.parameters for scope in scopes):
            parts, scopes = ["_".join(parts)], []
        while (name := self._names.fresh("/".join(parts))) in self._scopes:
            pass
        self._scopes.update(scopes)
        return name
