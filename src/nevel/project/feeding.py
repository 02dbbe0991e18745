"""Data from files and datasets, as the inputs of a loaded model."""

from collections.abc import Mapping

import numpy as np

from nevel.base.shapes import squeezed
from nevel.engine import indices
from nevel.engine.formula import INDEX
from nevel.project.errors import ProjectError
from nevel.serving import Model, Port


def run_on(model: Model, data: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    inputs = {name: _fitted(name, data[name], port) for name, port in model.inputs.items()}
    return list(model.run(inputs).values())


def _fitted(name: str, array: np.ndarray, port: Port) -> np.ndarray:
    """Datasets hold whole numbers as floats, and may differ from a model in axes of size 1."""
    if array.dtype.kind == "f" and port.dtype.kind in "biu":
        array = indices.convert(array, INDEX)
    if port.shape is None or _matches(array.shape, port.shape):
        return array
    wanted = port.shape
    if wanted and isinstance(wanted[0], str):
        wanted = len(np.atleast_1d(array)), *wanted[1:]
    sizes = list(squeezed(array.shape))
    if _matches(tuple(sizes), squeezed(wanted)):
        return array.reshape([1 if size == 1 else sizes.pop(0) for size in wanted])
    raise ProjectError(f"a batch of {name!r} has shape {array.shape}, but the model takes {port}.")


def _matches(shape: tuple[int, ...], wanted: tuple[int | str, ...]) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(isinstance(b, str) or a == b for a, b in pairs)
