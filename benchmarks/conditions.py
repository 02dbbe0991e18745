"""The race's jobs under other conditions: one core, busy cores, and ten times the batch.

    PYTHONPATH=../shared/bench python -m benchmarks.conditions --nnabla PYTHON [CHECK ...]

The contestants are the race's own, and take turns as they do there. It needs Linux, and the race's
peers beside nevel. The exit status is 1 if a ratio misses its goal by more than a tenth, which is
the noise between two turns.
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
from pathlib import Path
from typing import NamedTuple

import models
import race

NOISE = 1.1
LARGE = ["resnet50-infer", "encoder-infer", "resnet18-train", "encoder-train"]
JOBS = models.JOBS | {
    f"tenfold-{name}": replace(job, shape=(10 * job.shape[0], *job.shape[1:]))
    for name, job in models.JOBS.items()
}
CATALOGUE, ROOT = "benchmarks.conditions", Path(__file__).parent.parent
CORES = sorted(os.sched_getaffinity(0))


class Entry(NamedTuple):
    job: str
    variant: str = "nevel"
    cores: int = len(CORES)
    python: str = sys.executable


def milliseconds(entries, model="", meanwhile=contextlib.nullcontext):
    """The median step of each entry, timed inside the context `meanwhile`."""
    with contextlib.ExitStack() as stack:
        processes = {}
        for entry in entries:
            command = [entry.python, race.__file__, "serve", CATALOGUE, entry.job, entry.variant]
            process = subprocess.Popen(
                ["taskset", "--cpu-list", ",".join(map(str, CORES[: entry.cores])), *command],
                env=os.environ | {"RACE_ONNX": model, "PYTHONPATH": str(ROOT)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                bufsize=1,
            )
            processes[entry] = stack.enter_context(process)
            stack.callback(process.kill)
            race.answer(process, entry.variant)
        rounds = {entry: [] for entry in entries}
        with meanwhile():
            for _ in range(race.ROUNDS):
                for entry, process in processes.items():
                    time.sleep(race.SETTLE_SECONDS)
                    print(file=process.stdin)
                    rounds[entry].append(race.answer(process, entry.variant))
    return {entry: statistics.median(times) for entry, times in rounds.items()}


def threads(_args):
    """nevel's gain from a second core, over that of the peer that is fastest on two."""
    for job in LARGE:
        variants = ["nevel", "torch", *["onnxruntime", "openvino"] * job.endswith("-infer")]
        with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
            if "onnxruntime" in variants:
                export = [sys.executable, race.__file__, "export", "models", job, model.name]
                subprocess.run(export, check=True, capture_output=True)
            ms = milliseconds([Entry(job, v, n) for v in variants for n in (1, 2)], model.name)
        best = min(variants[1:], key=lambda variant: ms[Entry(job, variant, 2)])
        ours, theirs = (ms[Entry(job, v, 1)] / ms[Entry(job, v, 2)] for v in ("nevel", best))
        yield job, ours / theirs, f"nevel gains {ours:.2f}x, {best} {theirs:.2f}x"


@contextlib.contextmanager
def busy_cores():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in CORES]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def busy(args):
    """nevel's speed over nnabla's, while other processes keep every core busy."""
    for job in models.JOBS:
        entries = [Entry(job), Entry(job, "nnabla", python=args.nnabla)]
        ours, theirs = milliseconds(entries, meanwhile=busy_cores).values()
        yield job, theirs / ours, f"nevel {ours:.3f} ms, nnabla {theirs:.3f} ms"


def batch(_args):
    """nevel's samples per second at ten times the batch size, over those at the race's."""
    for job in models.JOBS:
        usual, tenfold = milliseconds([Entry(job), Entry(f"tenfold-{job}")]).values()
        yield job, 10 * usual / tenfold, f"{usual:.3f} ms, and {tenfold:.3f} ms"


def main():
    checks = {check.__name__: check for check in (threads, busy, batch)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of: {', '.join(checks)}")
    parser.add_argument("--nnabla", metavar="PYTHON", help="one that has nnabla 1.39.0, for `busy`")
    args = parser.parse_args()
    chosen = args.checks or list(checks)
    if unknown := set(chosen) - set(checks):
        parser.error(f"there is no check called {', '.join(sorted(unknown))}")
    if "busy" in chosen and not args.nnabla:
        parser.error("`busy` needs --nnabla")
    ratios = []
    for name in chosen:
        print(checks[name].__doc__)
        for job, ratio, detail in checks[name](args):
            print(f"  {job:17}{ratio:6.2f}   {detail}", flush=True)
            ratios.append(ratio)
    return int(min(ratios) * NOISE < 1)


if __name__ == "__main__":
    sys.exit(main())
