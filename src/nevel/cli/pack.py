"""Pack labelled images into a RecordIO file, with its index."""

import argparse
import random
from pathlib import Path

from nevel.base.errors import NevelError

_SHUFFLE_SEED = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, help="a folder with a folder for each class, or a .lst file")
    add("output", type=Path, help="the .rec file; the .idx file goes beside it")
    add("--root", type=Path, help="where a .lst file's paths start, if not in its own folder")
    add("--resize", type=int, metavar="PIXELS", help="shrink images to this shorter side")
    add("--quality", type=int, metavar="1..100", help="encode every image anew, as a JPEG")
    add("--no-shuffle", action="store_true", help="keep class folders in order")


def run(arguments: argparse.Namespace) -> None:
    from nevel.base.display import progress_display
    from nevel.imagenet import listing, packing
    from nevel.imagenet.options import whole

    source, output = arguments.source, arguments.output
    if output.suffix != ".rec":
        raise NevelError(f"{output}: the output's name must end in .rec.")
    resize = None if arguments.resize is None else whole(arguments, "resize")
    quality = None if arguments.quality is None else whole(arguments, "quality", most=100)
    if not source.is_dir():
        entries = listing.from_list(source, arguments.root or source.parent)
    elif arguments.root:
        raise NevelError(f"--root goes with a .lst file, but {source} is a folder.")
    elif source.resolve() in output.resolve().parent.parents:
        raise NevelError(
            f"{output} would lie in a class folder of {source}, and a new folder there changes "
            "the labels. Write it elsewhere."
        )
    else:
        entries = listing.from_folders(source)
        if not arguments.no_shuffle:
            random.Random(_SHUFFLE_SEED).shuffle(entries)
    output.parent.mkdir(parents=True, exist_ok=True)
    with progress_display("Packing") as listener:
        packing.pack(entries, output, resize, quality, listener)
    classes = len({entry.labels[0] for entry in entries})
    print(f"Packed {len(entries):,} images of {classes:,} classes into {output}.")
