"""Run a project's executors on arrays that come straight from files."""

import math
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nevel.array import Shape
from nevel.base.errors import listing
from nevel.data.loaders import LOADERS
from nevel.data.locations import extension
from nevel.formats.atomic import atomic_write
from nevel.media import images
from nevel.project.errors import ProjectError, within
from nevel.project.executor import Executor, trained_executors
from nevel.project.project import Project


def infer(
    project: Project, files: Sequence[Path], raw_type: str | None, batch_size: int | None
) -> dict[str, np.ndarray]:
    """The outputs by name, for all the samples in `files`, which has one file for each input."""
    with project.running():
        executors = trained_executors(project, batch_size)
        shapes = {
            data_name: executor.binding[name].shape[1:]
            for executor in executors
            for name, data_name in executor.binding.inputs.items()
        }
        if len(files) != len(shapes):
            raise ProjectError(
                f"it takes one file for each input ({listing(list(shapes))}), not {len(files)}."
            )
        normalize = not any(executor.proto.no_image_normalization for executor in executors)
        data = {}
        for name, file in zip(shapes, files, strict=True):
            with within(f"the input {name!r}"):
                data[name] = as_samples(str(file), _read(file, raw_type, normalize), shapes[name])
        counts = {str(file): len(each) for file, each in zip(files, data.values(), strict=True)}
        if len(set(counts.values())) > 1:
            raise ProjectError(f"the files hold different numbers of samples: {counts}.")

        outputs: dict[str, np.ndarray] = {}
        for executor in executors:
            with within(f"the executor {executor.name!r}"):
                values = run_in_batches(executor, data, max(counts.values()))
            for name, value in zip(executor.names, values, strict=True):
                outputs[f"{name}_{len(outputs)}" if name in outputs else name] = value
        return outputs


def write_samples(prefix: Path, outputs: Mapping[str, np.ndarray]) -> None:
    """Raw float32, as `<prefix>_<sample>.bin`: each sample's outputs one after another."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for number, values in enumerate(zip(*outputs.values(), strict=True)):
        with atomic_write(f"{prefix}_{number}.bin") as file:
            file.writelines(value.tobytes() for value in values)


def write_arrays(prefix: Path, outputs: Mapping[str, np.ndarray]) -> None:
    """Each output, with its shape, as `<prefix>_<name>.npy`."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for name, values in outputs.items():
        quoted = urllib.parse.quote(name, safe="'")
        with atomic_write(f"{prefix}_{quoted}.npy") as file:
            np.save(file, values)


def _read(file: Path, raw_type: str | None, normalize: bool) -> np.ndarray:
    """What a dataset would make of the file or, with any other extension, its raw numbers."""
    if (kind := extension(file.name)) in LOADERS:
        array = LOADERS[kind](file)
        return array / np.iinfo(array.dtype).max if normalize and kind in images.FORMATS else array
    named = (name for name in ("int32", "uint8") if name in str(file))
    dtype, data = np.dtype(raw_type or next(named, "float32")), file.read_bytes()
    if len(data) % dtype.itemsize:
        raise ProjectError(f"{file} has {len(data)} bytes, which is no whole number of {dtype}.")
    return np.frombuffer(data, dtype)


def as_samples(origin: str, array: np.ndarray, shape: Shape) -> np.ndarray:
    """`array` as samples of `shape`. Flat numbers are cut to size; anything else must match."""
    given, wanted = ([size for size in each if size != 1] for each in (array.shape, shape))
    size = math.prod(shape)
    is_flat = array.ndim == 1 and array.size % size == 0
    if not array.size or not (is_flat or wanted in (given, given[1:])):
        raise ProjectError(
            f"{origin} holds {array.dtype} values of shape {array.shape}, "
            f"which are not samples of shape {shape}."
        )
    return array.reshape(-1, *shape)


def run_in_batches(
    executor: Executor, data: Mapping[str, np.ndarray], count: int
) -> list[np.ndarray]:
    """The first samples fill up the last batch."""
    size, batches = executor.binding.batch_size, []
    for first in range(0, count, size):
        samples = np.arange(first, first + size) % count
        values = executor.run({name: array[samples] for name, array in data.items()})
        batches.append([value.astype(np.float32) for value in values])
    return [np.concatenate(parts)[:count] for parts in zip(*batches, strict=True)]
