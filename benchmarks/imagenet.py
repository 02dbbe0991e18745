"""The `dali-cpu` loader against DALI's own CPU pipeline, from record to float32 NCHW.

    python -m benchmarks.imagenet --dali DALI/bin/python

Each contestant has a process of its own and prepares nothing in advance. They take turns, a batch
at a time, so that the load on the machine falls on all alike.
"""

import argparse
import contextlib
import importlib.resources
import io
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import imagenet_contestant
from benchmarks.imagenet_contestant import BATCH
from nevel.base.extras import import_extra
from nevel.imagenet import Record, write_records

IMAGES = 512
SIZES = [(500, 375), (500, 333), (375, 500)]
NOISE = 10  # levels; it brings the files to the size of ImageNet's
PHOTOGRAPHS = [
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "motorcycle_left.png",
    "retina.jpg",
    "rocket.jpg",
]


def jpegs():
    """Windows of scikit-image's photographs, half of them with subsampled color."""
    folder = importlib.resources.files(import_extra("skimage.data", "bench"))
    photographs = [Image.open(folder / name).convert("RGB") for name in PHOTOGRAPHS]
    random = np.random.default_rng(0)
    for i in range(IMAGES):
        photograph, size = photographs[i // 2 % len(photographs)], np.array(SIZES[i % len(SIZES)])
        window = size * min(photograph.size / size) * random.uniform(0.7, 1)
        corner = (photograph.size - window) * random.random(2)
        pixels = np.asarray(photograph.resize(size.tolist(), box=(*corner, *corner + window)))
        noisy = pixels + NOISE * random.standard_normal(pixels.shape, np.float32)
        image, file = Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), io.BytesIO()
        image.save(file, "JPEG", quality=90, subsampling=("4:2:0", "4:4:4")[i % 2])
        yield file.getvalue()


def pack(path, images):
    write_records(path, (Record((i % 1000,), image, i) for i, image in enumerate(images)))
    return path


@contextlib.contextmanager
def contestant(python, name, path, part, threads):
    """A function that has the contestant make one batch, and returns what it measured."""
    command = [python, imagenet_contestant.__file__, name, path, part, str(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, **pipes) as process:

        def turn():
            print(file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise SystemExit(f"{name} failed; its own message is above.")
            return json.loads(answer)

        yield turn


def race(pythons, path, part, passes):
    """CPU and wall milliseconds for an image, by contestant and number of threads."""
    with contextlib.ExitStack() as stack:
        turns = {
            (name, threads): stack.enter_context(contestant(python, name, path, part, threads))
            for threads in (1, 2)
            for name, python in pythons.items()
        }
        answers, steps = defaultdict(list), IMAGES // BATCH
        for _ in range((1 + passes) * steps):
            for key, turn in turns.items():
                answers[key].append(turn())
    if part == "val":  # the same images, so the same result
        means = [[answer["mean"] for answer in answers[name, 1]] for name in pythons]
        np.testing.assert_allclose(*means, atol=0.005)
    return {
        (*key, clock): 1000 * np.mean([answer[clock] for answer in timed[steps:]]) / BATCH
        for key, timed in answers.items()
        for clock in ("cpu", "wall")
    }


def peak_memory(path, images):
    with contestant(sys.executable, "nevel", path, "train", threads=2) as turn:
        return max(turn()["peak"] for _ in range(images // BATCH))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dali", required=True, metavar="PYTHON", help="a Python that has DALI")
    parser.add_argument("--passes", type=int, default=4, help="over the images, after a warm-up")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        images = list(jpegs())
        path = pack(Path(folder, "images.rec"), images)
        print(f"{IMAGES} JPEGs of {np.mean(list(map(len, images))) / 1000:.0f} kB on average")
        for part in ("train", "val"):
            ms = race({"nevel": sys.executable, "dali": args.dali}, path, part, args.passes)
            ours, theirs = ms["nevel", 1, "cpu"], ms["dali", 1, "cpu"]
            gain = {name: ms[name, 1, "wall"] / ms[name, 2, "wall"] for name in ("nevel", "dali")}
            print(
                f"{part:5}  CPU ms an image: nevel {ours:.2f}, DALI {theirs:.2f}, "
                f"lead {theirs / ours:.2f}.  Gain from a second thread: "
                f"nevel {gain['nevel']:.2f}, DALI {gain['dali']:.2f}"
            )
        small = peak_memory(path, IMAGES)
        large = peak_memory(pack(Path(folder, "tenfold.rec"), images * 10), IMAGES * 10)
        print(f"Peak MB: {small:.0f}, and {large:.0f} with a file ten times as large")


if __name__ == "__main__":
    main()
