"""Decode a dataset once, and store it as a cache folder."""

import argparse
from pathlib import Path

from nevel.cli.counts import at_least


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-F", "--force", action="store_true", help="replace a cache that is there")
    add("-S", "--shuffle", action="store_true", help="store the samples in a shuffled order")
    add("-N", "--normalize", action="store_true", help="store images scaled to the range 0 to 1")
    add(
        "-t",
        "--num_of_threads",
        type=at_least(0),
        help="threads that decode files (one for each core)",
    )
    add("source", help="a dataset's CSV file, or a cache folder")
    add("destination", type=Path, help="the cache folder to make; its name should end in .cache")


def run(arguments: argparse.Namespace) -> None:
    from nevel.base.display import progress_display
    from nevel.data.conversion import convert

    with progress_display("Converting") as listener:
        convert(
            arguments.source,
            arguments.destination,
            replace=arguments.force,
            shuffle=arguments.shuffle,
            normalize=arguments.normalize,
            threads=arguments.num_of_threads,
            listener=listener,
        )
