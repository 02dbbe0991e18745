"""The command-line flags of NVIDIA's ResNet-50 recipe for MXNet, with its defaults."""

import argparse
from typing import Any

BACK_ENDS = ("dali-gpu", "dali-cpu", "mxnet", "synthetic")
LAYOUTS = ("NCHW", "NHWC")


def add_data_args(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the flags that name the data, the back end and the form of a sample."""
    group = parser.add_argument_group("Data")
    add = group.add_argument
    add("--data-train", help="the training set's .rec file")
    add("--data-train-idx", default="", help="its .idx file; without one the .rec is scanned")
    add("--data-val", help="the validation set's .rec file")
    add("--data-val-idx", default="", help="its .idx file")
    add("--data-pred", help="an image to classify")
    add("--data-backend", default="dali-gpu", choices=BACK_ENDS, help="whose transforms to apply")
    add("--image-shape", type=integers, default=[3, 224, 224], help="channels,height,width")
    add("--rgb-mean", type=numbers, default=[123.68, 116.779, 103.939], help="is subtracted")
    add("--rgb-std", type=numbers, default=[58.393, 57.12, 57.375], help="is divided by")
    add("--input-layout", default="NCHW", choices=LAYOUTS, help="of a batch")
    for layer in ("conv", "batchnorm", "pooling"):
        add(f"--{layer}-layout", default="NCHW", choices=LAYOUTS, help="for the model to read")
    add("--num-examples", type=int, default=1281167, help="in an epoch; mxnet counts the records")
    add("--data-val-resize", type=int, default=256, help="the shorter side before the center crop")
    add("--data-mxnet-threads", type=int, default=40, help="at most half of the logical CPUs")
    _add_dali_args(parser.add_argument_group("The dali-cpu and dali-gpu back ends").add_argument)
    return group


def _add_dali_args(add: Any) -> None:
    add("--dali-separ-val", action="store_true", help="validate all images in every process")
    add("--dali-threads", type=int, default=6, help="for each device, in training")
    add("--dali-validation-threads", type=int, default=10, help="for each device, in validation")
    add("--dali-prefetch-queue", type=int, default=5, help="steps prepared in advance")
    add("--dali-fuse-decoder", type=int, default=1, help="0 lets the filter see around a crop")
    add("--dali-dont-use-mmap", action="store_true", help="always so: files are never mapped")
    add("--dali-dct-halving", action="store_true", help="decode large JPEGs at a reduced size")
    add("--dali-nvjpeg-memory-padding", type=int, default=256, help="MB set aside on a GPU")
    add("--dali-nvjpeg-width-hint", type=int, default=5980, help="the widest image, on a GPU")
    add("--dali-nvjpeg-height-hint", type=int, default=6430, help="the tallest image, on a GPU")


def add_data_aug_args(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the flags for the augmentation of the `mxnet` back end's training set."""
    group = parser.add_argument_group("Augmentation in the mxnet back end")
    for name, kind, default, meaning in [
        ("random-resized-crop", int, 1, "1 crops a random area and shape, and resizes that"),
        ("min-random-area", float, 0.05, "of that crop, as a part of the image"),
        ("max-random-area", float, 1.0, "of that crop, as a part of the image"),
        ("min-random-aspect-ratio", _number_or_none, 0.75, "None means 1 - max to 1 + max"),
        ("max-random-aspect-ratio", float, 1.33, "of that crop or, without it, of a warp"),
        ("max-random-rotate-angle", int, 0, "in degrees, either way"),
        ("max-random-shear-ratio", float, 0.0, "either way"),
        ("min-random-scale", float, 1.0, "of the whole image"),
        ("max-random-scale", float, 1.0, "of the whole image"),
        ("min-crop-size", int, -1, "the side of a square that is cropped and resized"),
        ("max-crop-size", int, -1, "-1 for both crops no square"),
        ("random-crop", int, 0, "1 crops at a random place, 0 in the middle"),
        ("brightness", float, 0.0, "its factor is within this of 1"),
        ("contrast", float, 0.0, "its factor is within this of 1"),
        ("saturation", float, 0.0, "its factor is within this of 1"),
        ("max-random-h", int, 0, "the largest shift of hue, which goes up to 180"),
        ("max-random-s", int, 0, "the largest shift of saturation, which goes up to 255"),
        ("max-random-l", int, 0, "the largest shift of lightness, which goes up to 255"),
        ("pca-noise", float, 0.0, "the deviation of a shift along ImageNet's main colors"),
        ("random-mirror", int, 1, "1 mirrors half of the images"),
    ]:
        group.add_argument(f"--{name}", type=kind, default=default, help=meaning)  # type: ignore[arg-type]
    return group


def with_defaults(args: object) -> argparse.Namespace:
    """The attributes of `args`, and a default for each one that the loaders read and it lacks."""
    parser = argparse.ArgumentParser()
    add_data_args(parser)
    add_data_aug_args(parser)
    parser.set_defaults(
        batch_size=None, gpus=None, kv_store="", dtype="float32", seed=None, num_classes=1000
    )
    defaults = vars(parser.parse_args([]))
    return argparse.Namespace(**{name: getattr(args, name, v) for name, v in defaults.items()})


def integers(text: str) -> list[int]:
    return [int(cell) for cell in text.split(",")]


def numbers(text: str) -> list[float]:
    return [float(cell) for cell in text.split(",")]


def _number_or_none(text: str) -> float | None:
    return None if text == "None" else float(text)
