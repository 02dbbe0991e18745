"""Run a project's executors on arrays that come straight from files."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nevel.base.errors import listing
from nevel.base.file_names import as_file_name
from nevel.base.shapes import squeezed
from nevel.data.loaders import LOADERS, load_audio, load_image, opened
from nevel.data.locations import extension
from nevel.formats.atomic import atomic_write
from nevel.models.nnp.scaling import scales_images
from nevel.project.errors import ProjectError, within
from nevel.project.executor import Executor, SampleShape, check_rows
from nevel.project.loaded_project import LoadedProject
from nevel.project.project import Project
from nevel.project.trained import trained_executors

_TYPE = re.compile(r"u?int(?:8|16|32|64)|float(?:16|32|64)")


def infer(
    project: Project, files: Sequence[Path], raw_type: str | None, batch_size: int | None
) -> dict[str, np.ndarray]:
    """The outputs by name, for all the samples in `files`, which has one file for each input."""
    with project.running():
        if isinstance(project, LoadedProject) and not project.takes_rows:
            return _infer_at_once(project, files, raw_type, batch_size)
        executors = trained_executors(project, batch_size)
        shapes = {name: shape for executor in executors for name, shape in executor.inputs.items()}
        paths, outputs = _paired(list(shapes), files), dict[str, np.ndarray]()
        has_images = any(LOADERS.get(extension(file.name)) is load_image for file in files)
        read = functools.cache(lambda scaled: _read_all(paths, shapes, raw_type, scaled))
        for executor in executors:
            with within(f"the executor {executor.name!r}"):
                scaled = not has_images or scales_images(project.proto, executor.proto)
            data = read(scaled)
            with within(f"the executor {executor.name!r}"):
                values = run_in_batches(executor, data, max(map(len, data.values())))
            for output, value in zip(executor.outputs, values, strict=True):
                name = output.name
                outputs[f"{name}_{len(outputs)}" if name in outputs else name] = value
        return outputs


def _infer_at_once(
    project: LoadedProject, files: Sequence[Path], raw_type: str | None, batch_size: int | None
) -> dict[str, np.ndarray]:
    """Each file holds the whole of an input, as its one sample."""
    if batch_size is not None:
        raise ProjectError("its inputs do not share a first axis, so it takes no batch size.")
    data, scaled = {}, scales_images(project.proto, project.proto.executor[0])
    for name, file in _paired(list(project.inputs), files).items():
        with within(f"the input {name!r}"):
            samples = _read(file, project.inputs[name].shape, raw_type, scaled)
            if len(samples) > 1:
                raise ProjectError(f"{file} holds {len(samples)} samples, but may hold only one.")
        data[name] = samples[0, ...]
    return dict(zip(project.loaded.outputs, project.run(data), strict=True))


def _paired(inputs: Sequence[str], files: Sequence[Path]) -> dict[str, Path]:
    if len(files) != len(inputs):
        raise ProjectError(
            f"it takes one file for each input ({listing(inputs)}), not {len(files)}."
        )
    return dict(zip(inputs, files, strict=True))


def write_samples(prefix: Path, outputs: Mapping[str, np.ndarray]) -> None:
    """Raw numbers, as `<prefix>_<sample>.bin`: each sample's outputs one after another."""
    if len(counts := {values.shape[:1] for values in outputs.values()}) > 1 or () in counts:
        raise ProjectError("The outputs have no entry for each sample, so write them with --npy.")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for number, values in enumerate(zip(*outputs.values(), strict=True)):
        with atomic_write(f"{prefix}_{number}.bin") as file:
            file.writelines(value.tobytes() for value in values)


def write_arrays(prefix: Path, outputs: Mapping[str, np.ndarray]) -> None:
    """Each output, with its shape, as `<prefix>_<name>.npy`."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for name, values in outputs.items():
        with atomic_write(f"{prefix}{as_file_name(f'_{name}.npy')}") as file:
            np.save(file, values)


def _read_all(
    files: Mapping[str, Path], shapes: Mapping[str, SampleShape], raw_type: str | None, scaled: bool
) -> dict[str, np.ndarray]:
    data = {}
    for name, file in files.items():
        with within(f"the input {name!r}"):
            data[name] = _read(file, shapes[name], raw_type, scaled)
    counts = {str(files[name]): len(samples) for name, samples in data.items()}
    if len(set(counts.values())) > 1:
        raise ProjectError(f"the files hold different numbers of samples: {counts}.")
    return data


def _read(file: Path, shape: SampleShape | None, raw_type: str | None, scaled: bool) -> np.ndarray:
    """What a dataset would make of the file or, with any other extension, its raw numbers."""
    if (loader := LOADERS.get(extension(file.name))) is None:
        dtype, data = np.dtype(raw_type or _type_in_name(file)), file.read_bytes()
        if len(data) % dtype.itemsize:
            raise ProjectError(
                f"{file} has {len(data)} bytes, which is no whole number of {dtype}."
            )
        return as_samples(str(file), np.frombuffer(data, dtype), shape)
    with opened(file) as stream:
        array = np.asarray(loader(stream, normalize=scaled))
    samples = as_samples(str(file), array, shape)
    if len(samples) > 1 and loader in (load_image, load_audio):  # its channels are no samples
        raise ProjectError(f"{file} has shape {array.shape}, but a sample has shape {shape}.")
    return samples


def _type_in_name(file: Path) -> str:
    """A folder's name may be about anything, so it does not decide the type of a file in it."""
    in_name, in_folders = (set(_TYPE.findall(str(part))) for part in (file.name, file.parent))
    if len(in_name) == 1:
        return in_name.pop()
    if (mentioned := in_name or in_folders) - {"float32"}:
        raise ProjectError(
            f"the path {file} mentions {' and '.join(sorted(mentioned))}. "
            "Say with --data_type which type its numbers have."
        )
    return "float32"


def as_samples(origin: str, array: np.ndarray, shape: SampleShape | None) -> np.ndarray:
    """`array` as samples of `shape`. Flat numbers are cut to size; anything else must match."""
    sizes = array.shape if shape is None else _closed(shape, array.shape)
    given, wanted = squeezed(array.shape), squeezed(sizes)
    is_flat = array.ndim == 1 and array.size and array.size % math.prod(sizes) == 0
    if not array.size or not (is_flat or wanted in (given, given[1:])):
        raise ProjectError(
            f"{origin} holds {array.dtype} values of shape {array.shape}, "
            f"which are not samples of shape {shape}."
        )
    return array.reshape(-1, *sizes)


def _closed(shape: SampleShape, given: tuple[int, ...]) -> tuple[int, ...]:
    """`shape`, with its open sizes from the last axes of `given`. Flat numbers are one sample."""
    fixed = [size for size in shape if isinstance(size, int)]
    if len(given) == 1 and len(shape) == len(fixed) + 1:
        given = (max(given[0] // math.prod(fixed), 1),) * len(shape)
    last = ((1,) * len(shape) + given)[len(given) :]
    return tuple(
        own if isinstance(own, int) else size for own, size in zip(shape, last, strict=True)
    )


def run_in_batches(
    executor: Executor, data: Mapping[str, np.ndarray], count: int, fill: bool = True
) -> list[np.ndarray]:
    """With `fill`, the first samples fill up the last batch."""
    size, batches = executor.batch_size, []
    for first in range(0, count, size):
        samples = np.arange(first, first + size if fill else min(first + size, count)) % count
        batches.append(executor.run({name: array[samples] for name, array in data.items()}))
    if count == size:
        return batches[0]
    for output, *parts in zip(executor.outputs, *batches, strict=True):
        check_rows(output, parts[0].shape, size if fill else min(size, count))
        if len(shapes := {part.shape[1:] for part in parts}) > 1:
            raise ProjectError(f"the samples of {output.name!r} differ in shape: {sorted(shapes)}.")
    return [np.concatenate(parts)[:count] for parts in zip(*batches, strict=True)]
