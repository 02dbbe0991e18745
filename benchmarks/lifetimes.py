"""Shows whether a process grows while it builds, trains and drops one network after another.

    python -m benchmarks.lifetimes [--networks 3000]

Every network differs from all before it, as in an architecture search, so each needs new kernels.
Once the bounded caches are full, every column should stay level.
It reads /proc, so it needs Linux.
"""

import argparse
import gc
import mmap
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S

STEPS = 5
ROWS = 10


def train_and_drop(number):
    width, inputs = 8 + number % 61, 4 + number // 61
    random = np.random.default_rng(number)
    x = nn.Variable.from_numpy_array(random.standard_normal((8, inputs), np.float32))
    labels = nn.Variable.from_numpy_array(random.integers(3, size=(8, 1)))
    with nn.parameter_scope("", {}):
        hidden = (F.relu, F.tanh, F.sin)[number % 3](PF.affine(x, width, name="hidden"))
        loss = F.mean(F.softmax_cross_entropy(PF.affine(hidden, 3, name="classes"), labels))
        solver = S.Adam() if number % 2 else S.Momentum(0.01)
        solver.set_parameters(nn.get_parameters())
    for _ in range(STEPS):
        loss.forward(clear_no_need_grad=True)
        solver.zero_grad()
        loss.backward(clear_buffer=True)
        solver.update()


def footprint():
    """Resident MiB, memory mappings, and blocks that Python has allocated."""
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    mappings = len(Path("/proc/self/maps").read_text().splitlines())
    return resident / 2**20, mappings, sys.getallocatedblocks()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--networks", type=int, default=3000)
    networks = parser.parse_args().networks
    print("networks      MiB  mappings  Python blocks  seconds")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NEVEL_KERNEL_CACHE"] = folder
        start = time.perf_counter()
        for number in range(1, networks + 1):
            train_and_drop(number)
            if number % max(networks // ROWS, 1) == 0:
                size, mappings, blocks = footprint()
                seconds = time.perf_counter() - start
                print(f"{number:8} {size:8.1f} {mappings:9} {blocks:14} {seconds:8.0f}", flush=True)


if __name__ == "__main__":
    main()
