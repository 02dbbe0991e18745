"""Times `train` on the demo's project, here and on the real nnabla.

    python -m benchmarks.train --nnabla PYTHON

Start-up is what the same command takes for one epoch: importing, reading the images, planning,
and drawing the curve. It is taken off the time of the whole run, which leaves the other epochs
with their monitors and saves. The two sides take turns, and each keeps its shortest times.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nevel.formats.model import Model, read_model, write_model

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/digits"))

import demo

GOAL = 0.25
THEIR_MAIN = "from nnabla.utils.cli.cli import main; main()"


def write_projects(folder):
    """The demo's data and weights, with a project for each length of run."""
    demo.nn.seed(0)
    demo.write_dataset(folder)
    demo.write_project(folder)
    model = read_model(folder / "project.nnp")
    weights, model.parameters = model.parameters, {}
    write_model(folder / "init.h5", Model(parameters=weights))
    for epochs in 1, demo.EPOCHS:
        model.proto.training_config.max_epoch = epochs
        write_model(folder / f"{epochs}.nntxt", model)


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(program, environment, folder, epochs, clock):
    """The seconds that one run takes, and its last validation error."""
    outdir = Path(tempfile.mkdtemp(dir=folder))
    command = [*program, "train", "-c", f"{epochs}.nntxt", "-p", "init.h5", "-o", outdir]
    start = clock()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = clock() - start
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return seconds, float((outdir / "monitoring_report.yml").read_text().split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nnabla", default=os.environ.get("NNABLA_PYTHON"), metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    arguments = parser.parse_args()
    if not arguments.nnabla:
        parser.error("name a Python that has nnabla 1.39.0, with --nnabla or NNABLA_PYTHON")
    clock = cpu_seconds if arguments.cpu_time else time.perf_counter
    sides = {
        "nevel": ([sys.executable, "-m", "nevel.cli"], os.environ),
        "nnabla": ([arguments.nnabla, "-c", THEIR_MAIN], os.environ | {"PYTHONPATH": ""}),
    }

    runs = {(name, epochs): [] for name in sides for epochs in (1, demo.EPOCHS)}
    with tempfile.TemporaryDirectory() as folder:
        write_projects(Path(folder))
        run(*sides["nevel"], folder, 1, clock)  # fills the cache of kernels
        for _ in range(arguments.rounds):
            for name, epochs in runs:
                runs[name, epochs].append(run(*sides[name], folder, epochs, clock))

    print(f"{'':8}{'whole':>9}{'start-up':>10}{'the rest':>10}{'valid_error':>13}")
    rest = {}
    for name in sides:
        (whole, error), (start_up, _) = min(runs[name, demo.EPOCHS]), min(runs[name, 1])
        rest[name] = whole - start_up
        print(f"{name:8}{whole:8.2f}s{start_up:9.2f}s{rest[name]:9.2f}s{error:13.4f}")
    ratio = rest["nevel"] / rest["nnabla"]
    print(f"Start-up aside, nevel takes {ratio:.3f} of nnabla's time. The goal is {GOAL}.")
    sys.exit(not 0 < ratio <= GOAL)


if __name__ == "__main__":
    main()
