"""Fold constants, batch norms and scalings into weights, for inference."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input_file", nargs=1, help="the model")
    parser.add_argument("output_file", nargs=1, help="its executors, folded")


def run(arguments: argparse.Namespace) -> None:
    from nevel.convert import job

    job.optimize(Path(*arguments.input_file), Path(*arguments.output_file))
