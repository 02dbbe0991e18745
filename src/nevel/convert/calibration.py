"""The range of each value inside a model, on real data. Quantisers choose their scales from it.

`ranges` does all of it for a `Model`. For another kind of model, read the data with `Samples`, and
hand `measure` a function that runs it.
"""

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from nevel.base.display import progress_display
from nevel.base.errors import NevelError, listing
from nevel.base.shapes import squeezed
from nevel.convert import inference
from nevel.convert.errors import ConversionError
from nevel.data import CsvDataset
from nevel.data.cached import Dataset, open_dataset
from nevel.data.loaders import load_npy
from nevel.engine.array import Shape
from nevel.formats import wiring
from nevel.formats.model import Model
from nevel.formats.streams import StrPath, suffix_of
from nevel.graph import forward_all
from nevel.models.nnp.initial import initial_values

Arrays = Mapping[str, np.ndarray]


class Range(NamedTuple):
    low: float
    high: float


def ranges(model: Model, dataset: StrPath) -> dict[str, Range]:
    """For the inputs of the first executor, and each variable that its outputs are made from."""
    return measure(samples_for(model, dataset), Probe(model))


class Samples:
    """A dataset CSV, a cache folder or an .npy file, as batches for a model's inputs.

    `shapes` are those of the inputs, with the batch axis. Any other size may be None, for the data
    to decide. `columns` gives the dataset's name for an input where that is another, and `dtypes`
    its type where that is not float32. `scaled` says whether images range from 0 to 1. Of a dataset
    with more than `most` samples, that many are taken at even distances.
    """

    def __init__(
        self,
        path: StrPath,
        shapes: Mapping[str, Sequence[Any]],
        columns: Mapping[str, str] | None = None,
        scaled: bool = True,
        dtypes: Mapping[str, np.dtype] | None = None,
        most: int | None = None,
    ) -> None:
        self._shapes = shapes = {name: tuple(shape) for name, shape in shapes.items()}
        self._dtypes = dtypes or {}
        self._columns = {name: (columns or {}).get(name) or name for name in shapes}
        if len({shape[:1] for shape in shapes.values()}) != 1 or () in shapes.values():
            raise ConversionError(
                f"{path} cannot feed the inputs {self._shapes}, which share no batch axis."
            )
        self.batch_size = next(iter(shapes.values()))[0]
        self._dataset = _open(os.fspath(path), list(self._columns.values()), scaled)
        size = len(self._dataset)
        count = min(size, most or size)
        self._rows = np.arange(count) * size // count

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[tuple[str, Arrays]]:
        """Each batch, after where it is from. The first samples fill up the last one."""
        for first in range(0, len(self), self.batch_size):
            rows = self._rows[np.arange(first, first + self.batch_size) % len(self)]
            place = self._dataset.place(rows.tolist())
            yield place, {name: self._take(name, rows, place) for name in self._shapes}

    def labels(self) -> np.ndarray | None:
        """Each sample's class, if `y` or else the only column that feeds no input holds such."""
        if isinstance(self._dataset, _ArrayFile):
            return None
        spare = [n for n in self._dataset.numeric_variables if n not in self._columns.values()]
        spare = ["y"] if "y" in spare else spare
        if len(spare) != 1 or self._dataset.take(spare[0], [0]).size != 1:
            return None
        labels = self._dataset.take(spare[0], self._rows)
        return labels.ravel() if ((labels >= 0) & (labels % 1 == 0)).all() else None

    def _take(self, name: str, rows: np.ndarray, place: str) -> np.ndarray:
        batch, shape = self._dataset.take(self._columns[name], rows), self._shapes[name]
        if squeezed(batch.shape) == squeezed(shape):
            batch = batch.reshape(shape)
        elif len(shape) == 4 and not _fits(batch.shape, shape):
            is_last = _fits(batch.shape, (shape[0], *shape[2:], shape[1]))
            batch = np.moveaxis(batch, -1, 1) if is_last else batch
        if not _fits(batch.shape, shape):
            raise ConversionError(
                f"{place}: a sample has shape {batch.shape[1:]}, but {name!r} takes {shape[1:]}."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            typed = np.ascontiguousarray(batch, self._dtypes.get(name, np.float32))
        is_exact = typed.dtype.kind in "biu"
        if (wrong := typed != batch if is_exact else ~np.isfinite(typed)).any():
            row = rows[np.argwhere(wrong)[0, 0]]
            fault = f"no {typed.dtype}" if is_exact else "not finite"
            raise ConversionError(
                f"{self._dataset.place([row])}: {name!r} holds a value that is {fault}."
            )
        return typed


def samples_for(model: Model, dataset: StrPath) -> Samples:
    """Batches for the inputs of the first executor, at its network's batch size."""
    model = inference.runnable(model)
    (network,), (executor,) = model.proto.network, model.proto.executor
    declared = {each.name: each.shape.dim for each in network.variable}
    columns = {each.variable_name: each.data_name for each in executor.data_variable}
    size = network.batch_size or 1
    shapes = {name: wiring.resolve_shape(declared[name], size) for name in columns}
    return Samples(dataset, shapes, columns, scaled=not executor.no_image_normalization)


class Probe:
    """Runs the first executor on a batch. It gives inputs, inner values and outputs by name."""

    def __init__(self, model: Model) -> None:
        model = inference.runnable(model)
        (network,), (executor,) = model.proto.network, model.proto.executor
        self._variables = inference.graph_of(network, model.parameters).variables
        self._generators, self._rng = executor.generator_variable, RandomState(0)
        outputs = inference.names_of(executor.output_variable)
        self._outputs = [self._variables[name] for name in outputs]
        used = set(outputs)
        for function in reversed(wiring.running_order(network, repr(network.name))):
            if used.intersection(function.output):
                used.update(function.input, function.output)
        self._shown = [n for n in self._variables if n in used and n not in model.parameters]

    def __call__(self, batch: Arrays) -> Arrays:
        """The arrays are good until the next call."""
        for name, array in batch.items():
            if name in self._variables:
                self._variables[name].d = array
        for each in self._generators:
            variable = self._variables[each.variable_name]
            variable.d = initial_values(each, variable.shape, self._rng)
        forward_all(self._outputs)
        return {name: self._variables[name].data.get_data("r") for name in self._shown}


def measure(samples: Samples, run: Callable[[Arrays], Arrays]) -> dict[str, Range]:
    """The least and the greatest element of each array that `run` gives, over all batches."""
    found: dict[str, Range] = {}
    with progress_display("Calibrating", "samples") as show:
        for number, (place, batch) in enumerate(samples, 1):
            with blaming(place):
                values = run(batch)
            for name, array in values.items():
                low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
                if not (math.isfinite(low) and math.isfinite(high)):
                    raise ConversionError(
                        f"{place}: the model's value {name!r} is not finite, so it has no range."
                    )
                before = found.get(name, Range(low, high))
                found[name] = Range(min(before.low, low), max(before.high, high))
            show("", min(number * samples.batch_size, len(samples)), len(samples))
    return found


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say at which samples a model has failed."""
    try:
        yield
    except NevelError as error:
        raise ConversionError(f"{place}: {error}") from None


class _ArrayFile:
    """An .npy file, in the part of a dataset with one variable."""

    def __init__(self, path: str) -> None:
        self._path, self._array = path, load_npy(path)
        if not (self._array.ndim and self._array.size):
            raise ConversionError(f"{path} holds no samples: its shape is {self._array.shape}.")

    def __len__(self) -> int:
        return len(self._array)

    def take(self, name: str, samples: np.ndarray) -> np.ndarray:
        return self._array[samples]

    def place(self, samples: Iterable[int]) -> str:
        first, *others = samples
        return f"{self._path}, {'the batch from ' if others else ''}sample {first}"


def _open(path: str, columns: list[str], scaled: bool) -> Dataset | _ArrayFile:
    if suffix_of(path) == ".npy":
        if len(set(columns)) > 1:
            raise ConversionError(
                f"{path} holds one array, but the model takes {listing(columns)}. "
                "Use a dataset CSV with a column for each."
            )
        return _ArrayFile(path)
    dataset = open_dataset(path, scaled)
    if isinstance(dataset, CsvDataset):
        dataset.refuse_text(columns)
    if missing := [name for name in columns if name not in dataset.variables]:
        raise ConversionError(
            f"The model takes {listing(missing)}, but {path} has only {listing(dataset.variables)}."
        )
    return dataset


def _fits(found: Shape, wanted: Sequence[int | None]) -> bool:
    pairs = zip(found, wanted, strict=False)
    return len(found) == len(wanted) and all(size in (own, None) for own, size in pairs)
