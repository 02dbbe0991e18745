"""Make a dataset from images and text files of boxes."""

import argparse

from nevel.cli import image_dataset_flags as flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_arguments(parser, source_help="the folder of images, each with its .txt file")
    add = parser.add_argument
    add("-n", "--num_class", type=int, required=True, help="how many classes there are")
    add("-a", "--num_anchor", type=int, required=True, help="how many objects a cell can hold")
    add("-d", "--grid_size", type=int, required=True, help="a cell's side, in pixels")


def run(arguments: argparse.Namespace) -> None:
    from nevel.base.display import progress_display
    from nevel.data.making.detection import Detector, make_detection_dataset

    frame, split = flags.frame(arguments), flags.split(arguments)
    detector = Detector(arguments.num_class, arguments.num_anchor, arguments.grid_size)
    with progress_display("Converting") as listener:
        make_detection_dataset(
            arguments.sourcedir, arguments.outdir, frame, detector, split, listener
        )
