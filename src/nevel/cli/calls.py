"""nnabla's functions for running commands. `args` is any object with the flags' names."""

import argparse
import os
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from nevel.cli import convert, dump, optimize
from nevel.cli import nnb_template as template

Name = str | os.PathLike[str]


def _call(command: ModuleType, args: object, files: Iterable[Name]) -> bool:
    """Run a command. A flag that `args` lacks has its default."""
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    defaults = vars(parser.parse_args(["--", *map(str, files)]))
    given = {name: getattr(args, name, value) for name, value in defaults.items()}
    command.run(argparse.Namespace(**given | {"files": defaults["files"]}))
    return True


def convert_files(args: object, ifiles: Iterable[Name], output: Name) -> bool:
    return _call(convert, args, [*ifiles, output])


def nnb_template(args: object, ifiles: Iterable[Name], output: Name) -> bool:
    return _call(template, args, [*ifiles, output])


def dump_files(args: object, ifiles: Iterable[Name]) -> bool:
    return _call(dump, args, ifiles)


def optimization_command(args: Any) -> None:
    optimize.run(args)


def optimize_nnp_model_command(input_file: Name, output_file: Name) -> None:
    optimize.run(argparse.Namespace(input_file=[input_file], output_file=[output_file]))


def optimize_pb_model_command(input_pb_file: Name, output_pb_file: Name) -> None:
    """Refused, as all TensorFlow files are."""
    optimize_nnp_model_command(input_pb_file, output_pb_file)


def add_optimize_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("optimize", help=optimize.__doc__)
    optimize.add_arguments(parser)
    parser.set_defaults(func=optimization_command)
