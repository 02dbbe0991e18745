"""From a file's name to a `Model`. A format's modules are imported when a file needs them."""

import operator
import os

from nevel.base.threads import MOST
from nevel.engine.compiled import Runtime
from nevel.formats.streams import TEXT_FORMATS, format_of
from nevel.serving.errors import LoadError
from nevel.serving.model import Model, Runner


def load(
    path: str | os.PathLike[str],
    *,
    executor: str | None = None,
    threads: int | None = None,
    precision: str = "float32",
) -> Model:
    """The model in an `.nnp`, `.onnx`, `.tflite` or `.nnb` file, ready to be called with arrays.

    Args:
        executor: Which of an `.nnp` file's executors to run. By default, one that needs no labels.
        threads: The most threads that work on one call. By default, one for each core.
        precision: "bfloat16" rounds the operands of products and convolutions to it, for speed.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"`load` takes a file's name as a str or a Path, not {type(path).__name__}."
        )
    name = os.fsdecode(path)
    if threads is not None and not 1 <= operator.index(threads) <= MOST:
        raise LoadError(f"`threads` must be from 1 to {MOST}, not {threads}.")
    if precision not in ("float32", "bfloat16"):
        raise LoadError(f"`precision` must be 'float32' or 'bfloat16', not {precision!r}.")
    runtime = Runtime(threads, precision == "bfloat16")
    kind = format_of(name, None, (".nnp", ".protobuf", *TEXT_FORMATS, *_WITHOUT_EXECUTORS))
    if (opener := _WITHOUT_EXECUTORS.get(kind)) is None:
        return Model(name, _network_runner(name, executor, runtime))
    if executor is not None:
        raise LoadError(f"{name}: its format has no executors, so leave `executor` out.")
    return Model(name, opener(name, runtime))


def _network_runner(path: str, executor: str | None, runtime: Runtime) -> Runner:
    from nevel.serving.networks import open_network

    return open_network(path, executor, runtime)


def _onnx_runner(path: str, runtime: Runtime) -> Runner:
    from nevel.serving.onnx.runner import OnnxRunner

    return OnnxRunner(path, runtime)


def _nnb_runner(path: str, runtime: Runtime) -> Runner:
    from nevel.serving.nnb import NnbRunner

    if runtime.bfloat16:
        raise LoadError(f"{path}: it computes as a board does, so leave `precision` out.")
    return NnbRunner(path)


def _tflite_runner(path: str, runtime: Runtime) -> Runner:
    from nevel.convert.tflite.reading import read_graph
    from nevel.serving.tflite import TfliteRunner

    return TfliteRunner(read_graph(path), path, runtime)


_WITHOUT_EXECUTORS = {
    ".onnx": _onnx_runner,
    ".tflite": _tflite_runner,
    ".nnb": _nnb_runner,
}
