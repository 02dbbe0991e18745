"""Write each parameter of a file as text."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-p", "--param", type=Path, required=True, help="the weights: .h5, .protobuf or .nnp")
    add("-o", "--outdir", type=Path, required=True, help="the folder for the text files")


def run(arguments: argparse.Namespace) -> None:
    from nevel.formats.errors import ModelError
    from nevel.formats.model import read_model
    from nevel.formats.parameter_text import write_folder

    if not (parameters := read_model(arguments.param).parameters):
        raise ModelError(f"{arguments.param} holds no parameters.")
    write_folder(arguments.outdir, parameters)
