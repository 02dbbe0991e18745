"""Measures how long training pauses for planning and compiling, with an empty kernel cache.

    python -m benchmarks.pauses [dcgan] [search]

Each job trains for some steps in a process of its own, on one thread, and the clock is that
process's CPU time. The pause is the time of all steps, less what they would take at the speed of
the last ones. Only nnabla's interface is used, so this file can measure any release.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S

STEPS, STEADY_STEPS = 10, 3


def random_variable(*shape):
    return nn.Variable.from_numpy_array(np.random.default_rng(0).standard_normal(shape, np.float32))


def trainer(loss, solver, scope):
    with nn.parameter_scope(scope):
        solver.set_parameters(nn.get_parameters())

    def train():
        loss.forward(clear_no_need_grad=True)
        solver.zero_grad()
        loss.backward(clear_buffer=True)
        solver.weight_decay(1e-4)
        solver.update()

    return train


def dcgan():
    """A generator and a discriminator of 32 by 32 images, which are trained in turn."""
    window = {"kernel": (4, 4), "pad": (1, 1), "stride": (2, 2), "with_bias": False}

    def generated(noise):
        with nn.parameter_scope("generator"):
            h = PF.deconvolution(noise, 128, (4, 4), with_bias=False, name="first")
            for i, maps in enumerate((64, 32, 3)):
                h = F.relu(PF.batch_normalization(h, name=f"norm{i}"))
                h = PF.deconvolution(h, maps, **window, name=f"layer{i}")
            return F.tanh(h)

    def cost(images, label):
        with nn.parameter_scope("discriminator"):
            h = images
            for i, maps in enumerate((32, 64, 128)):
                h = PF.convolution(h, maps, **window, name=f"layer{i}")
                h = F.leaky_relu(PF.batch_normalization(h, name=f"norm{i}") if i else h, 0.2)
            score = PF.affine(h, 1, name="score")
        return F.mean(F.sigmoid_cross_entropy(score, F.constant(label, score.shape)))

    fake = generated(random_variable(32, 100, 1, 1)).apply(persistent=True)
    seen = fake.get_unlinked_variable(need_grad=False)
    fooling, telling = cost(fake, 1), cost(seen, 0) + cost(random_variable(32, 3, 32, 32), 1)
    return [
        trainer(fooling, S.Adam(2e-4, beta1=0.5), "generator"),
        trainer(telling, S.Adam(2e-4, beta1=0.5), "discriminator"),
    ]


def search():
    """Three cells as in DARTS, whose edges mix seven layers. Weights and mixtures take turns."""
    names = map(str, itertools.count())

    def normed(x):
        return PF.batch_normalization(x, name=next(names))

    def pointwise(x, maps, stride=1):
        strides = stride, stride
        return normed(PF.convolution(x, maps, (1, 1), stride=strides, name=next(names)))

    def separable(x, side, stride, dilation):
        maps, pad = x.shape[1], dilation * (side // 2)
        geometry = (side, side), (pad, pad), (stride, stride), (dilation, dilation)
        h = PF.convolution(F.relu(x), maps, *geometry, maps, with_bias=False, name=next(names))
        return pointwise(h, maps)

    def edge(x, stride):
        window = {"kernel": (3, 3), "stride": (stride, stride), "pad": (1, 1)}
        choices = [
            x if stride == 1 else pointwise(F.relu(x), x.shape[1], stride),
            normed(F.max_pooling(x, **window)),
            normed(F.average_pooling(x, **window)),
            *(separable(x, side, stride, dilation) for side in (3, 5) for dilation in (1, 2)),
        ]
        shares = F.softmax(next(mixtures), axis=0)
        first, *others = (F.reshape(shares[i], (1, 1, 1, 1)) * y for i, y in enumerate(choices))
        return sum(others, first)

    def cell(x, maps, stride):
        x = pointwise(F.relu(x), maps)
        first = edge(x, stride)
        return F.concatenate(first, edge(x, stride) + edge(first, 1), axis=1)

    with nn.parameter_scope("mixtures"):
        mixtures = iter([nn.parameter.get_parameter_or_create(str(i), (7,)) for i in range(9)])
    with nn.parameter_scope("weights"):
        h = normed(PF.convolution(random_variable(8, 3, 32, 32), 24, (3, 3), pad=(1, 1)))
        for maps, stride in (8, 1), (16, 2), (32, 2):
            h = cell(h, maps, stride)
        scores = PF.affine(F.global_average_pooling(h), 10)
    labels = nn.Variable.from_numpy_array(np.arange(8).reshape(8, 1))
    loss = F.mean(F.softmax_cross_entropy(scores, labels))
    return [trainer(loss, S.Momentum(0.025), "weights"), trainer(loss, S.Adam(3e-4), "mixtures")]


JOBS = {"dcgan": dcgan, "search": search}


def measure(name):
    turns, seconds = JOBS[name](), []
    for _ in range(STEPS):
        start = time.process_time()
        for train in turns:
            train()
        seconds.append(time.process_time() - start)
    steady = min(seconds[-STEADY_STEPS:])
    pause = sum(seconds) - STEPS * steady
    print(f"{name:8} pause {pause:5.2f} s, longest step {max(seconds):5.2f} s, step {steady:.4f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=" or ".join(JOBS))
    parser.add_argument("--here", action="store_true", help="with this process's cache and threads")
    options = parser.parse_args()
    for name in options.jobs:
        if options.here:
            measure(name)
            continue
        with tempfile.TemporaryDirectory() as folder:
            settings = {"NEVEL_KERNEL_CACHE": folder, "OMP_NUM_THREADS": "1"}
            command = [sys.executable, __file__, "--here", name]
            subprocess.run(command, env=os.environ | settings, check=True)


if __name__ == "__main__":
    main()
