"""The race's jobs under other conditions: one core, busy cores, larger batches, bfloat16, Wine.

    python -m benchmarks.conditions CHECK ... [--peers PYTHON] [--nnabla PYTHON] [--other PYTHON]

The contestants are the race's own, and take turns as they do there. It needs Linux. The exit status
is 1 if a ratio misses its goal by more than a tenth, which is the noise between two turns.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from typing import NamedTuple

from benchmarks.race import networks, processes
from benchmarks.race.catalogues import core

NOISE = 1.1
LARGE = ["resnet50-infer", "encoder-infer", "resnet18-train", "encoder-train"]
JOBS = core.JOBS | {
    f"tenfold-{name}": replace(job, shape=(10 * job.shape[0], *job.shape[1:]))
    for name, job in core.JOBS.items()
}
CATALOGUE = "benchmarks.conditions"


class Entry(NamedTuple):
    job: str
    variant: str = "nevel"
    cores: int | None = None  # all of them
    python: str = sys.executable


def milliseconds(entries, model="", meanwhile=contextlib.nullcontext):
    """The median step of each entry, timed inside the context `meanwhile`."""
    with contextlib.ExitStack() as stack:
        running, cores = {}, sorted(os.sched_getaffinity(0))
        for entry in entries:
            words = networks.CONTESTANT, "serve", CATALOGUE, entry.job, entry.variant
            pinned = "taskset", "--cpu-list", ",".join(map(str, cores[: entry.cores]))
            process = processes.start(entry.python, *words, prefix=pinned, RACE_ONNX=model)
            running[entry] = stack.enter_context(process)
            stack.callback(process.kill)
            networks.answer(process, entry.variant)
        rounds = {entry: [] for entry in entries}
        with meanwhile():
            for _ in range(networks.ROUNDS):
                for entry, process in running.items():
                    time.sleep(processes.SETTLE_SECONDS)
                    print(file=process.stdin)
                    rounds[entry].append(networks.answer(process, entry.variant))
    return {entry: statistics.median(times) for entry, times in rounds.items()}


def threads(args):
    """nevel's gain from a second core, over that of the peer that is fastest on two."""
    for job in LARGE:
        peers = ["torch", "onnxruntime", "openvino"] if job.endswith("-infer") else ["torch"]
        pythons = {"nevel": sys.executable} | dict.fromkeys(peers, args.peers)
        entries = [Entry(job, v, n, python) for v, python in pythons.items() for n in (1, 2)]
        with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
            if "onnxruntime" in peers:
                words = networks.CONTESTANT, "export", CATALOGUE, job, model.name
                processes.complete(processes.start(args.peers, *words))
            ms = {(e.variant, e.cores): t for e, t in milliseconds(entries, model.name).items()}
        best = min(peers, key=lambda variant: ms[variant, 2])
        ours, theirs = (ms[variant, 1] / ms[variant, 2] for variant in ("nevel", best))
        yield job, ours / theirs, f"nevel gains {ours:.2f}x, {best} {theirs:.2f}x"


@contextlib.contextmanager
def busy_cores():
    spin = sys.executable, "-c", "while True: pass"
    spinners = [subprocess.Popen(spin) for _ in range(processes.cores())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def busy(args):
    """nevel's speed over nnabla's, while other processes keep every core busy."""
    for job in core.JOBS:
        entries = [Entry(job), Entry(job, "nnabla", python=args.nnabla)]
        ours, theirs = milliseconds(entries, meanwhile=busy_cores).values()
        yield job, theirs / ours, f"nevel {ours:.3f} ms, nnabla {theirs:.3f} ms"


def batch(_args):
    """nevel's samples per second at ten times the batch size, over those at the race's."""
    for job in core.JOBS:
        usual, tenfold = milliseconds([Entry(job), Entry(f"tenfold-{job}")]).values()
        yield job, 10 * usual / tenfold, f"{usual:.3f} ms, and {tenfold:.3f} ms"


def bfloat16(args):
    """nevel's speed at training in bfloat16, over that in float32 or PyTorch's with autocast."""
    for job in "encoder-train", "resnet18-train":
        autocast = Entry(job, "torch-bfloat16", python=args.peers)
        entries = [Entry(job, "nevel-bfloat16"), Entry(job), autocast]
        ours, exact, theirs = milliseconds(entries).values()
        detail = f"{ours:.1f} ms, in float32 {exact:.1f} ms, PyTorch {theirs:.1f} ms"
        yield job, min(exact, theirs) / ours, detail


def platform(args):
    """nevel's speed in another Python, such as Windows' under Wine, over that in this one."""
    for job in core.JOBS:
        here, there = milliseconds([Entry(job), Entry(job, python=args.other)]).values()
        yield job, here / there, f"here {here:.3f} ms, there {there:.3f} ms"


NEEDS = {threads: "peers", busy: "nnabla", batch: None, bfloat16: "peers", platform: "other"}


def main():
    checks = {check.__name__: check for check in NEEDS}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--peers", metavar="PYTHON", help="one that has the peers")
    parser.add_argument("--nnabla", metavar="PYTHON", help="one that has nnabla 1.39.0, for `busy`")
    parser.add_argument("--other", metavar="PYTHON", help="one that has nevel, for `platform`")
    args = parser.parse_args()
    for name in args.checks:
        if (needed := NEEDS[checks[name]]) and not getattr(args, needed):
            parser.error(f"`{name}` needs --{needed}")
    ratios = []
    for name in args.checks:
        print(checks[name].__doc__)
        for job, ratio, detail in checks[name](args):
            print(f"  {job:17}{ratio:6.2f}   {detail}", flush=True)
            ratios.append(ratio)
    return int(min(ratios) * NOISE < 1)


if __name__ == "__main__":
    sys.exit(main())
