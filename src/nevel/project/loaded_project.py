"""A file that only `nevel.load` runs, such as ONNX, in the place of a project with one executor."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

import nevel.serving
from nevel.base.errors import listing
from nevel.data.cached import Dataset
from nevel.engine.array import Context
from nevel.formats import schema
from nevel.formats.model import Model
from nevel.project.errors import ProjectError
from nevel.project.executor import Executor, Output
from nevel.project.feeding import run_on
from nevel.project.project import Project
from nevel.serving import Port


@dataclasses.dataclass(kw_only=True)
class LoadedProject(Project):
    loaded: nevel.serving.Model
    values: Mapping[str, np.ndarray]
    """Of the inputs that are the same for every row."""
    rows_of_a_dataset: ClassVar[int] = 1
    """How many to take at a time, where the batch size is open and none is asked for."""

    @staticmethod
    def model_in(path: Path) -> nevel.serving.Model:
        return nevel.serving.load(path)

    @classmethod
    def open(cls, path: Path, values: Mapping[str, np.ndarray]) -> Self:
        """Images are scaled, unless all that the model takes from them are integers."""
        loaded = cls.model_in(path)
        if unknown := [name for name in values if name not in loaded.inputs]:
            raise ProjectError(
                f"{path} has no input {listing(unknown)}, only {listing(list(loaded.inputs))}."
            )
        kinds = {port.dtype.kind for name, port in loaded.inputs.items() if name not in values}
        executor = schema.Executor(name="runtime", no_image_normalization=kinds <= set("biu"))
        model = Model(schema.NNablaProtoBuf(executor=[executor]))
        return cls(path, model, Context(), loaded=loaded, values=values)

    @property
    def inputs(self) -> dict[str, Port]:
        """Those that have no value."""
        return {name: port for name, port in self.loaded.inputs.items() if name not in self.values}

    @property
    def takes_rows(self) -> bool:
        """Whether all of those have the same first axis."""
        firsts = {port.shape[0] if port.shape else None for port in self.inputs.values()}
        firsts = {"any" if isinstance(each, str) else each for each in firsts}
        return len(firsts) == 1 and None not in firsts

    def sources_in(self, dataset: Dataset) -> dict[str, str]:
        """The dataset's variable for each input. A lone input may go by the name `x`."""
        name, *others = self.inputs
        if not others and name not in dataset.variables and "x" in dataset.variables:
            return {name: "x"}
        return {name: name for name in self.inputs}

    def run(self, data: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return run_on(self.loaded, {**data, **self.values})

    def executor(self, batch_size: int | None, usual: int = 1) -> Executor:
        """It takes the `usual` number of rows if neither the file nor `batch_size` says."""
        if not self.takes_rows:
            ports = "; ".join(f"{name!r}: {port}" for name, port in self.inputs.items())
            raise ProjectError(
                f"the inputs do not share a first axis, for rows to lie along ({ports or 'none'}). "
                "Give those that are the same for every row with --value."
            )
        shapes = {name: port.shape or () for name, port in self.inputs.items()}
        if isinstance(rows := next(iter(shapes.values()))[0], str):
            rows = batch_size or usual
        if batch_size not in (None, rows):
            raise ProjectError(f"it takes exactly {rows} rows at a time.")
        inputs = {name: shape[1:] for name, shape in shapes.items()}
        outputs = [
            Output(name, ("unknown",) if port.shape is None else port.shape[1:])
            for name, port in self.loaded.outputs.items()
        ]
        return Executor(self.proto.executor[0], rows, inputs, outputs, self.run)
