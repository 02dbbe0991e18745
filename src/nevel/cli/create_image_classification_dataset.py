"""Make a dataset from one folder of images for each class."""

import argparse

from nevel.cli import image_dataset_flags as flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_arguments(parser, source_help="the folder that holds the classes' folders")


def run(arguments: argparse.Namespace) -> None:
    from nevel.base.display import progress_display
    from nevel.data.making.classification import make_classification_dataset

    frame, split = flags.frame(arguments), flags.split(arguments)
    with progress_display("Converting") as listener:
        make_classification_dataset(arguments.sourcedir, arguments.outdir, frame, split, listener)
