"""The model of `forward`, `infer`, `latency` and `profile`, which need not be a project."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from nevel.base.errors import NevelError
from nevel.cli.conversion_flags import values_in

if TYPE_CHECKING:
    from nevel.project import Project


def is_onnx(path: Path, arguments: argparse.Namespace, others: Collection[str] = ()) -> bool:
    """Whether `path` names an ONNX file. A flag that has no meaning for its kind is refused.

    So is an extension that is neither ONNX's, nor a project's, nor among the `others`.
    """
    from nevel.formats.model import FORMATS
    from nevel.formats.streams import format_of
    from nevel.models.sdcproj import SUFFIX

    found = format_of(path, None, (*FORMATS, SUFFIX, ".onnx", *others)) == ".onnx"
    for flag in ("param",) if found else ("size", "value"):
        if getattr(arguments, flag, None):
            kind = "an" if found else "no"
            raise NevelError(f"--{flag} has no meaning for {path}, which is {kind} ONNX file.")
    return found


def expect_cpu(path: Path, arguments: argparse.Namespace) -> None:
    if arguments.context not in (None, "cpu"):
        raise NevelError(f"{path} runs on the CPU only. Convert it to run it in another context.")


def add_scaling_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-image-normalization",
        action="store_true",
        help="feed images as they are stored, not scaled to the range 0 to 1",
    )


def load_trained(arguments: argparse.Namespace) -> Project:
    project = _opened(arguments.config, arguments)
    for executor in project.model.proto.executor if arguments.no_image_normalization else ():
        executor.no_image_normalization = True
    return project


def _opened(path: Path, arguments: argparse.Namespace) -> Project:
    from nevel.project import Project
    from nevel.project.loaded_project import LoadedProject
    from nevel.project.nnb_project import NnbProject

    if is_onnx(path, arguments, (".tflite", ".nnb")):
        expect_cpu(path, arguments)
        return LoadedProject.open(path, values_in(arguments))
    if (suffix := path.suffix.lower()) not in (".tflite", ".nnb"):
        return Project.load(path, arguments.param, arguments.context)
    if arguments.param or arguments.context not in (None, "cpu"):
        raise NevelError(
            f"{path} runs as it is and on the CPU, so leave out --param and --context."
        )
    if suffix == ".nnb":
        return NnbProject.open(path, {})
    from nevel.project.tflite_project import TfliteProject

    return TfliteProject.open(path, {})
