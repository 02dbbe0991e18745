"""Times an epoch over a CSV dataset on nevel and on the real nnabla, side by side.

    python -m benchmarks.data --nnabla PYTHON
    python -m benchmarks.data --growth

One dataset names 10,000 JPEG files, and the other is 100,000 rows of 50 numbers. Each is read with
the default caches and with none, in a new process, from opening the CSV file to the last shuffled
batch. Both libraries must give the same sum. `--growth` compares nevel with itself at ten times the
rows, without caches. The exit status is 1 if a ratio misses its target.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

FILES, ROWS, COLUMNS, PICTURES = 10_000, 100_000, 50, 200
TARGETS = {"jpeg": 1.5, "numbers": 5.0}
GROWTH, GROWTH_NOISE = 10, 1.1


def write_jpegs(folder, scale, side):
    """Smooth pictures with some grain, which compress as photographs do."""
    rng, count = np.random.RandomState(0), int(FILES * scale)
    for number in range(count):
        if number < PICTURES:
            coarse = Image.fromarray(rng.randint(20, 236, (6, 6, 3), np.uint8))
            pixels = np.array(coarse.resize((side, side))) + rng.randint(-8, 9, (side, side, 1))
            picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            picture.save(folder / f"{number}.jpg", quality=90)
        else:
            shutil.copyfile(folder / f"{number % PICTURES}.jpg", folder / f"{number}.jpg")
    rows = (f"./{number}.jpg,{number % 10}\n" for number in range(count))
    (folder / "d.csv").write_text("x:image,y:label\n" + "".join(rows))


def write_numbers(folder, scale, side):
    values = np.random.RandomState(0).randn(1000, COLUMNS)
    block = "".join(",".join(f"{value:.5f}" for value in row) + "\n" for row in values)
    with open(folder / "d.csv", "w") as file:
        file.write(",".join([*(f"x__{column}" for column in range(COLUMNS - 1)), "y\n"]))
        file.writelines([block] * int(ROWS * scale / len(values)))


WRITERS = {"jpeg": write_jpegs, "numbers": write_numbers}


def epoch(python, folder, caches, repeats):
    """The quickest of some runs. Noise only ever adds time."""
    command = [python, Path(__file__).with_name("data_epoch.py"), folder / "d.csv", caches]
    environment = os.environ | ({} if python == sys.executable else {"PYTHONPATH": ""})
    runs = [
        subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        for _ in range(repeats)
    ]
    return min(
        (json.loads(run.stdout.splitlines()[-1]) for run in runs), key=lambda r: r["seconds"]
    )


def race(name, arguments):
    """Prints a line for each use of the caches, and yields whether it meets the target."""
    with tempfile.TemporaryDirectory() as scratch:
        WRITERS[name](folder := Path(scratch), arguments.scale, arguments.side)
        for caches in ("cached", "uncached"):
            ours = epoch(sys.executable, folder, caches, arguments.repeats)
            theirs = epoch(arguments.nnabla, folder, caches, arguments.repeats)
            if not math.isclose(ours["total"], theirs["total"], rel_tol=1e-4):
                sys.exit(f"{name}, {caches}: the sums differ: {ours} against {theirs}")
            ratio = theirs["seconds"] / ours["seconds"]
            print(
                f"{name:8}{caches:9} nevel {ours['seconds']:6.2f} s  "
                f"nnabla {theirs['seconds']:6.2f} s  {ratio:5.1f}x (target {TARGETS[name]}x)  "
                f"by CPU time {theirs['cpu'] / ours['cpu']:5.1f}x"
            )
            yield ratio >= TARGETS[name]


def grow(name, arguments):
    runs = []
    for scale in (arguments.scale, GROWTH * arguments.scale):
        with tempfile.TemporaryDirectory() as scratch:
            WRITERS[name](folder := Path(scratch), scale, arguments.side)
            runs.append(epoch(sys.executable, folder, "uncached", arguments.repeats))
    small, large = runs
    ratio = large["seconds"] / small["seconds"]
    print(
        f"{name:8}{GROWTH} times the rows take {ratio:.1f} times as long "
        f"({large['cpu'] / small['cpu']:.1f} by CPU time); "
        f"peak memory {small['mebibytes']:.0f} MiB, then {large['mebibytes']:.0f} MiB"
    )
    yield ratio <= GROWTH * GROWTH_NOISE


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--nnabla", metavar="PYTHON", help="a Python that has nnabla 1.39.0")
    mode.add_argument("--growth", action="store_true", help="compare with ten times the rows")
    parser.add_argument("--only", choices=WRITERS, help="one of the datasets")
    parser.add_argument("--side", type=int, default=64, help="of each picture (%(default)s)")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the count of rows")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    measure, names = (
        grow if arguments.growth else race,
        [arguments.only] if arguments.only else WRITERS,
    )
    met = [each for name in names for each in measure(name, arguments)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
