"""Runs the tests that need an NVIDIA GPU, and times ResNet-50 there against PyTorch.

    python -m benchmarks.gpu

Both sides train channels-last in half precision, with float32 weights and a scaled loss, on a batch
that stays on the GPU. nevel runs twice: interpreted, and with its plan replayed as CUDA graphs.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

import nnabla as nn
import nnabla.solvers as S
from benchmarks import resnets
from nevel.base import settings
from nnabla.experimental.mixed_precision_training import DynamicLossScalingUpdater
from nnabla.ext_utils import get_extension_context

WARM_UP_STEPS = 4  # a plan is made in the third


def nevel_step(arguments, images, labels):
    extension = "cudnn" if arguments.device == "cuda" else "cpu"
    context = get_extension_context(extension, type_config="half")
    with nn.context_scope(context), nn.parameter_scope("", {}):
        loss = resnets.nevel_loss(50, arguments.width, images, labels, channel_last=True)
        (solver := S.Momentum(0.01, 0.9)).set_parameters(nn.get_parameters())
    return DynamicLossScalingUpdater(solver, loss).update


def torch_step(arguments, images, labels):
    device = arguments.device
    model = resnets.torch_model(50, arguments.width).to(device)
    solver, scaler = torch.optim.SGD(model.parameters(), 0.01, 0.9), torch.amp.GradScaler(device, 8)
    images = torch.from_numpy(images).to(device, memory_format=torch.channels_last)
    labels = torch.from_numpy(labels).to(device)

    def step():
        solver.zero_grad()
        with torch.autocast(device, torch.float16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(solver)
        scaler.update()

    return step


def median_seconds(step, arguments):
    marks = []
    for _ in range(WARM_UP_STEPS + arguments.steps):
        step()
        getattr(torch, arguments.device).synchronize()
        marks.append(time.perf_counter())
    return statistics.median(b - a for a, b in itertools.pairwise(marks[WARM_UP_STEPS - 1 :]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu is a dry run"
    )
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("This needs an NVIDIA GPU, and PyTorch sees none.")

    status = 0
    if arguments.device == "cuda" and not arguments.no_tests:
        tests = [sys.executable, "-m", "pytest", "-q", "-m", "cuda"]
        status = subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode

    data, theirs = resnets.batch(arguments.batch, arguments.side), None
    for name, make in (
        ("PyTorch", torch_step),
        ("interpreted", nevel_step),
        ("replayed", nevel_step),
    ):
        settings.cuda_graphs = name == "replayed"
        seconds = median_seconds(make(arguments, *data), arguments)
        theirs = theirs or seconds
        rate = arguments.batch / seconds
        print(f"{name:12}{rate:9.1f} images/s{theirs / seconds:7.2f} x PyTorch", flush=True)
    sys.exit(status)


if __name__ == "__main__":
    main()
