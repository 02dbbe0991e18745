"""Pack a dataset and the files that it names into one tar file."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="the dataset's CSV file")
    parser.add_argument("destination", type=Path, help="the tar file to write")


def run(arguments: argparse.Namespace) -> None:
    from nevel.base.display import progress_display
    from nevel.data.making.archive import make_tar

    with progress_display("Packing") as listener:
        make_tar(arguments.source, arguments.destination, listener)
