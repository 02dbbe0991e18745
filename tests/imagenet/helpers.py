"""Small images, packed files and loaders for the tests."""

import io
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from nevel.imagenet import Record, get_data_loader, write_records


def scene(height, width, seed=0):
    """Waves and noise, in which a shift by a fraction of a pixel shows."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width, :3][:2]
    waves = np.sin(y * random.uniform(0.1, 0.7, 3)) + np.sin(x * random.uniform(0.1, 0.7, 3))
    return (128 + 50 * waves + random.normal(0, 8, waves.shape)).clip(0, 255).astype(np.uint8)


def encoded(pixels, format="JPEG", mode=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def exif(orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags


def packed(path, images):
    """A file in which record i has the label i and the key 10 + i."""
    write_records(path, (Record((i,), image, 10 + i) for i, image in enumerate(images)))
    return path


def flags(path, back_end="dali-cpu", **changes):
    """Flags under which a sample is 12 by 16, with its pixels' own levels."""
    index = Path(path).with_suffix(".idx")
    usual = {
        "data_backend": back_end,
        "data_train": path,
        "data_train_idx": index,
        "data_val": path,
        "data_val_idx": index,
        "image_shape": (3, 12, 16),
        "data_val_resize": 16,
        "rgb_mean": (0, 0, 0),
        "rgb_std": (1, 1, 1),
        "batch_size": 4,
        "num_examples": 23,
        "dali_threads": 2,
        "dali_validation_threads": 2,
    }
    return Namespace(**usual | changes)


def loaders(path, back_end="dali-cpu", rank=0, workers=1, **changes):
    args = flags(path, back_end, **changes)
    return get_data_loader(args)(args, SimpleNamespace(rank=rank, num_workers=workers))


def real(loader):
    """The data and the labels of the rest of an epoch, without the padding."""
    batches = [batch for step in loader for batch in step]
    return tuple(
        np.concatenate([b[i][0].data[: b[i][0].shape[0] - b.pad] for b in batches]) for i in (0, 1)
    )


def largest_gap(first, second):
    """Kolmogorov and Smirnov's distance between the distributions of two samples."""
    points = np.concatenate([first, second])
    below = [
        np.searchsorted(np.sort(each), points, "right") / len(each) for each in (first, second)
    ]
    return abs(below[0] - below[1]).max()
