"""The formats that `convert` reads and writes, by their extensions."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from nevel.convert import inference, releases
from nevel.convert.errors import ConversionError
from nevel.convert.nnp import write_nnp
from nevel.convert.options import Options
from nevel.convert.runtime.nnb import write_nnb
from nevel.convert.runtime.settings import Settings
from nevel.convert.runtime.source import write_source
from nevel.formats.errors import UnknownFormatError
from nevel.formats.model import FORMATS, Model, write_model
from nevel.models import sdcproj


class Reader(NamedTuple):
    name: str
    read: Callable[[Sequence[Path], Options], Model]


class Writer(NamedTuple):
    name: str
    write: Callable[[Model, Path, Options], None]
    options: tuple[str, ...] = ()
    deploys: bool = False
    """Whether it writes the first executor alone, at a batch size of 1 unless told otherwise."""
    check_place: Callable[[Path], None] | None = None
    """Refuses an output whose further files would replace others."""


def _read_nnp(paths: Sequence[Path], options: Options) -> Model:
    return sdcproj.read_project(paths, strict=not options.only_copies)


def _read_onnx(paths: Sequence[Path], options: Options) -> Model:
    from nevel.convert import onnx

    if len(paths) > 1:
        raise ConversionError(f"{paths[1]}: two ONNX files cannot be merged.")
    size = None if options.batch_size == -1 else options.batch_size
    return onnx.import_onnx(
        paths[0], batch_size=size, sizes=options.sizes, constants=options.values
    )


def _read_tflite(paths: Sequence[Path], options: Options) -> Model:
    from nevel.convert.tflite.importing import import_tflite

    if len(paths) > 1:
        raise ConversionError(f"{paths[1]}: two TFLite files cannot be merged.")
    return import_tflite(paths[0])


def _write_nnp(model: Model, path: Path, options: Options) -> None:
    if options.release is not None:
        model = releases.for_release(model, options.release)
    write_nnp(model, path, options.parameters or "protobuf")


def _write_plain(model: Model, path: Path, options: Options) -> None:
    if options.release is not None:
        model = releases.for_release(model, options.release)
    if options.parameters not in (None, "none"):
        raise ConversionError(f"{path}: only an .nnp file has a choice of place for parameters.")
    write_model(path, Model(model.proto) if options.parameters else model)


def _write_weights(model: Model, path: Path, options: Options) -> None:
    write_model(path, Model(parameters=model.parameters))


def _write_nnb(model: Model, path: Path, options: Options) -> None:
    settings = Settings.read(options.settings, options.default_type)
    write_nnb(model, path, settings, options.api, options.version_number("nnb", 2))


def _write_onnx(model: Model, path: Path, options: Options) -> None:
    from nevel.convert import onnx

    onnx.export_onnx(
        inference.alone(model),
        path,
        opset=options.version_number("opset", onnx.DEFAULT_OPSET),
        dynamic_batch=bool(options.dynamic_batch),
        ir_version=options.ir_version,
    )


def _write_tflite(model: Model, path: Path, options: Options) -> None:
    from nevel.convert.tflite.exporting import export_tflite

    if bool(options.quantization) != bool(options.dataset):
        raise ConversionError(
            "For int8, give both --quantization and a --dataset to measure the model's ranges on."
        )
    if options.dataset and (options.split or options.config):
        raise ConversionError("--dataset feeds a whole model, and not the pieces of a split one.")
    export_tflite(model, path, keep_axes=bool(options.channel_last), dataset=options.dataset)


def _check_tflite_place(path: Path) -> None:
    from nevel.convert.tflite import layout

    layout.check_place(path)


READERS: dict[str, Reader] = {
    **dict.fromkeys((*FORMATS, sdcproj.SUFFIX), Reader("NNP", _read_nnp)),
    ".onnx": Reader("ONNX", _read_onnx),
    ".tflite": Reader("TFLITE", _read_tflite),
}
WRITERS: dict[str, Writer] = {
    ".nnp": Writer("NNP", _write_nnp, ("parameters", "release")),
    **dict.fromkeys(
        (".nntxt", ".prototxt", ".protobuf"), Writer("NNP", _write_plain, ("parameters", "release"))
    ),
    ".h5": Writer("NNP", _write_weights),
    ".nnb": Writer("NNB", _write_nnb, ("version", "api", "default_type", "settings"), True),
    ".onnx": Writer("ONNX", _write_onnx, ("version", "ir_version", "dynamic_batch"), True),
    ".tflite": Writer(
        "TFLITE",
        _write_tflite,
        ("channel_last", "quantization", "dataset"),
        True,
        _check_tflite_place,
    ),
    "/": Writer("CSRC", lambda model, path, _: write_source(model, path), (), True),
}
"""A folder has no extension, so C source is chosen by the name of its format alone."""

_TENSORFLOW = {".pb", ".ckpt", ".meta", "TF_PB", "TF_CKPT_V1", "TF_CKPT_V2", "SAVED_MODEL"}
THROUGH_ONNX = (
    "nevel lacks TensorFlow's own formats. Go through ONNX, with the package tf2onnx or onnx2tf.\n"
    "  From a SavedModel:\n"
    "    python -m tf2onnx.convert --saved-model FOLDER --output model.onnx\n"
    "    nevel convert model.onnx model.nnp\n"
    "  For a frozen graph, put this in the place of --saved-model FOLDER:\n"
    "    --graphdef FILE.pb --inputs NAME:0 --outputs NAME:0\n"
    "  To a SavedModel:\n"
    "    nevel convert model.nnp model.onnx\n"
    "    onnx2tf -i model.onnx -o FOLDER -osd"
)

Format = TypeVar("Format", Reader, Writer)


def check_no_model(output: Path, advice: str) -> None:
    """Refuse to write something else under the name of a model, or of a dataset."""
    if output.suffix.lower() in (".csv", ".npy"):
        raise ConversionError(f"{output}: that names a dataset. {advice}")
    if output.suffix.lower() in READERS.keys() | WRITERS.keys():
        raise ConversionError(f"{output}: that names a model. {advice}")


def format_for(path: Path, table: Mapping[str, Format], name: str | None) -> Format:
    """The format of a file's extension, or else the one called `name`.

    "NNP" is nnabla's default for `name`, so it says nothing.
    """
    suffix, name = path.suffix.lower(), (name or "NNP").upper()
    if {suffix, name} & _TENSORFLOW or (path / "saved_model.pb").exists():
        raise UnknownFormatError(f"{path}: {THROUGH_ONNX}")
    named = {each.name: each for each in table.values()}
    if name not in named:
        raise UnknownFormatError(f"The format is {name!r}, but must be one of {', '.join(named)}.")
    if suffix in table and name not in ("NNP", table[suffix].name):
        raise UnknownFormatError(f"{path}: the extension is not that of the format {name}.")
    if suffix not in table and name == "NNP":
        known = ", ".join(each for each in table if each.startswith("."))
        advice = " For a folder of C source, add -O CSRC." if "CSRC" in named else ""
        raise UnknownFormatError(
            f"{path}: cannot use the extension {suffix!r} here. It must be one of {known}.{advice}"
        )
    return table.get(suffix) or named[name]
