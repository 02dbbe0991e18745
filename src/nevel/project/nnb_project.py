"""An .nnb file in the place of a project. It holds no names, so data is matched to it by shape."""

import dataclasses

from nevel.base.errors import listing
from nevel.base.logger import logger
from nevel.base.shapes import squeezed
from nevel.data.cached import Dataset
from nevel.project.errors import ProjectError
from nevel.project.executor import Executor, Output
from nevel.project.loaded_project import LoadedProject


class NnbProject(LoadedProject):
    rows_of_a_dataset = 64

    def executor(self, batch_size: int | None, usual: int = 1) -> Executor:
        """Its outputs are named as the console's are: `y'` predicts the label `y`."""
        executor = super().executor(batch_size, usual)
        outputs = [Output(f"{each.name}'", each.shape) for each in executor.outputs]
        return dataclasses.replace(executor, outputs=outputs)

    def sources_in(self, dataset: Dataset) -> dict[str, str]:
        """An input takes the variable of its own name, or else the first that has its shape."""
        sources = {name: name for name in self.inputs if name in dataset.variables}
        spare = [name for name in dataset.variables if name not in sources]
        for name in (each for each in self.inputs if each not in sources):
            shape = (self.inputs[name].shape or ())[1:]
            fitting = [
                each for each in spare if squeezed(dataset.take(each, [0]).shape) == squeezed(shape)
            ]
            if not fitting:
                raise ProjectError(
                    f"its input {name!r} takes samples of shape {shape}, and {dataset.path} has "
                    f"none among {listing(spare)}."
                )
            sources[name] = fitting[0]
            spare.remove(fitting[0])
            logger.info("The input %r takes %r from the dataset.", name, fitting[0])
        return sources
