"""Save scikit-learn's handwritten digits in class folders: a data set to try the example on.

    python examples/imagenet/digits.py build/digits

They are "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from the
UCI Machine Learning Repository, here enlarged from 8 to 32 pixels.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits


def write_digits(folder: Path) -> None:
    """Every fifth image goes to `val`, and the other 1,437 go to `train`."""
    digits = load_digits()
    for i, (ink, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        path = folder / ("train" if i % 5 else "val") / str(label) / f"{i:04d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(ink / 16 * 255)).resize((32, 32)).save(path, quality=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    write_digits(parser.parse_args().folder)
