"""nnabla's lower-level access to model files: open handles, and tables of loaders and savers.

A table maps extensions, joined by commas, to a function. That works on the attributes of a
`FileHandlerContext`: `proto`, `parameter_scope` or `parameters`, and the options named below.
"""

import contextlib
import dataclasses
import functools
import io
import os
import types
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

from nevel.formats import solver_state, streams
from nevel.formats.errors import UnknownFormatError
from nevel.formats.model import FORMATS, Model, as_proto, read_model, write_model
from nevel.formats.streams import TEXT_FORMATS
from nevel.graph import Variable
from nevel.nn.parameters import parameter_scope
from nevel.nn.parameters.files import install, snapshot
from nevel.nn.solvers.solver import SolverState

Handlers = Mapping[str, Callable[..., Any]]


class FileHandlerContext(types.SimpleNamespace):
    """What loaders fill and savers read, as attributes."""


def get_buf_type(filename: str | os.PathLike[str]) -> str:
    """What follows the last dot of a name, in lower case."""
    return os.fspath(filename).rpartition(".")[2].lower()


# Handles


@contextlib.contextmanager
def get_file_handle_load(
    nnp: zipfile.ZipFile | None, path: streams.File, ext: str
) -> Iterator[Any]:
    """Open `path`, or that member of the archive `nnp`, for reading in the format `ext`."""
    with contextlib.ExitStack() as stack:
        if not isinstance(path, str | os.PathLike):
            yield stack.enter_context(_in_format(path, ext, "r"))
        elif nnp is not None:
            member = stack.enter_context(nnp.open(os.fspath(path)))
            yield stack.enter_context(_in_format(member, ext, "r"))
        elif ext in TEXT_FORMATS:
            yield stack.enter_context(open(path, encoding="utf-8"))
        else:
            file = stack.enter_context(open(path, "rb"))
            yield stack.enter_context(_in_format(file, ext, "r"))


@contextlib.contextmanager
def get_file_handle_save(path: streams.File, ext: str) -> Iterator[Any]:
    """Open `path` for writing in the format `ext`. A named file is replaced when the block ends."""
    if not isinstance(path, str | os.PathLike):
        with _in_format(path, ext, "w") as handle:
            yield handle
        return
    with io.StringIO() if ext in TEXT_FORMATS else io.BytesIO() as draft:
        with _in_format(draft, ext, "w") as handle:
            yield handle
        data = draft.getvalue()
    streams.write_bytes(path, data.encode() if isinstance(data, str) else data)


def _in_format(file: IO[Any], ext: str, mode: Any) -> contextlib.AbstractContextManager[Any]:
    """An archive or HDF5 file over `file`, or else `file` itself, which stays open."""
    if ext == ".nnp":
        return zipfile.ZipFile(file, mode)
    if ext == ".h5":
        import h5py

        return h5py.File(file, mode)
    if ext not in FORMATS:
        raise UnknownFormatError(f"`ext` is {ext!r}, but must be one of {', '.join(FORMATS)}.")
    return contextlib.nullcontext(file)


def load_solve_state_from_h5(
    nnp: zipfile.ZipFile | None, filename: streams.File
) -> dict[str, SolverState]:
    """The states in a file, or in that member of the archive `nnp`, for `Solver.set_states`."""
    file = filename if nnp is None else io.BytesIO(nnp.read(str(filename)))
    return {
        key: SolverState({slot: Variable.from_numpy_array(a) for slot, a in slots.items()}, t)
        for key, (t, slots) in solver_state.read_states(file, ".h5").items()
    }


# Loaders


def _load(
    ctx: Any, _loaders: Handlers, nnp: Any, filename: Any, ext: str, *, messages: bool = True
) -> None:
    file = filename if nnp is None else io.BytesIO(nnp.read(filename))
    model = read_model(file, ext)
    if getattr(ctx, "exclude_parameter", False):
        model.parameters.clear()
    with parameter_scope("", getattr(ctx, "parameter_scope", None)):
        install(model.parameters, streams.name_of(filename))
    if model.states:
        ctx.optimizer_states = getattr(ctx, "optimizer_states", {}) | model.states
    if not messages or getattr(ctx, "parameter_only", False):
        model.proto.Clear()
    if getattr(ctx, "needs_proto", False):
        ctx.proto.MergeFrom(as_proto(model))
    elif model.proto.ListFields():
        ctx.proto.MergeFrom(model.proto)


def get_initial_file_loader() -> dict[str, Callable[..., Any]]:
    """Loaders of messages into `proto`, and of parameters into `parameter_scope`.

    They heed `exclude_parameter` and `parameter_only`. With `needs_proto`, `proto` gets the
    parameters too. Solver states go into `optimizer_states`, by the optimizer's name.
    """
    return dict.fromkeys(FORMATS, _load)


get_parameter_file_loader = get_initial_file_loader


def get_decorated_file_loader() -> dict[str, Callable[..., Any]]:
    """The same, for all but the messages."""
    return dict.fromkeys(FORMATS, functools.partial(_load, messages=False))


def load_files(
    ctx: Any,
    file_loaders: Handlers,
    filenames: streams.File | Iterable[streams.File],
    extension: str | None = None,
) -> None:
    """Call `loader(ctx, file_loaders, None, file, extension)` for each file."""
    for loader, file, kind in _choose(file_loaders, filenames, extension):
        loader(ctx, file_loaders, None, file, kind)


# Savers


def _save_parameters(ctx: Any, filename: streams.File, ext: str) -> None:
    write_model(filename, Model(parameters=snapshot(ctx.parameters)), ext)


def get_parameter_file_savers() -> dict[str, Callable[..., Any]]:
    """Savers of `parameters`."""
    return dict.fromkeys((".h5", ".protobuf"), _save_parameters)


def get_default_file_savers(
    parameter_format: str = ".h5", solver_state_format: str | None = None
) -> dict[str, Callable[..., Any]]:
    """Savers of `proto`. An .nnp also gets `parameters`, in `parameter_format`.

    With `solver_state_format`, it holds the solver states of `proto` as members of that format.
    """

    def save(ctx: Any, filename: streams.File, ext: str) -> None:
        model = Model(ctx.proto)
        if ext == ".nnp":
            if solver_state_format is not None:
                model = read_model(io.BytesIO(ctx.proto.SerializeToString()), ".protobuf")
            model = dataclasses.replace(model, parameters=snapshot(ctx.parameters))
        write_model(filename, model, ext, parameter_format, solver_state_format or ".h5")

    return dict.fromkeys((".nnp", ".protobuf", *TEXT_FORMATS), save)


def save_files(
    ctx: Any,
    file_savers: Handlers,
    filenames: streams.File | Iterable[streams.File],
    extension: str | None = None,
) -> bool:
    """Call `saver(ctx, file, extension)` for each file, and return True."""
    for saver, file, kind in _choose(file_savers, filenames, extension):
        saver(ctx, file, kind)
    return True


def _choose(
    handlers: Handlers, files: streams.File | Iterable[streams.File], extension: str | None
) -> list[tuple[Callable[..., Any], streams.File, str]]:
    """Each file with its handler and extension. If one has no handler, none is touched."""
    table = {kind.strip(): each for key, each in handlers.items() for kind in key.split(",")}
    kinds = [(file, streams.format_of(file, extension, table)) for file in streams.as_list(files)]
    return [(table[kind], file, kind) for file, kind in kinds]
