"""One contestant's process in a race of networks. nnabla's Python 3.10 runs this too."""

import importlib
import statistics
import sys
import time

from benchmarks.race.processes import peak_megabytes, replier, sample

ROUND_SECONDS = 0.4
SAMPLE = 500
SIDES = {
    "nevel": "on_nnabla",
    "nevel-bfloat16": "on_nnabla",
    "nnabla": "on_nnabla",
    "torch": "on_torch",
    "torch-bfloat16": "on_torch",
    "torch-compile": "on_torch",
    "onnxruntime": "on_onnx",
    "openvino": "on_onnx",
}


def jobs_of(catalogue):
    return importlib.import_module(catalogue).JOBS


def side(variant):
    return importlib.import_module(f"benchmarks.race.{SIDES[variant]}")


def export(catalogue, name, path):
    side("torch").export(jobs_of(catalogue)[name], path)


def serve(catalogue, name, variant):
    """Answer when ready, after each round, and at the end of the input."""
    reply, job = replier(), jobs_of(catalogue)[name]
    batches, start = job.batches(), time.perf_counter()
    contestant = side(variant).Contestant(job, variant)
    step = contestant.step
    step(*batches[0])
    first = time.perf_counter() - start
    for batch in batches[1], batches[2], batches[0]:
        fourth = sample(step(*batch), SAMPLE)
    reply({"first_s": first, "fourth": fourth})

    count, middle = 0, statistics.mean if job.varying else statistics.median
    for _ in sys.stdin:
        times, end = [], time.perf_counter() + ROUND_SECONDS
        while time.perf_counter() < end or (job.varying and count % len(batches)):
            count += 1
            start = time.perf_counter()
            step(*batches[count % len(batches)])
            times.append(time.perf_counter() - start)
        reply(1e3 * middle(times))

    peak = peak_megabytes()
    audit = contestant.audit(*job.batches(seed=1)[0])
    reply({"peak_mb": peak, "audit": {key: sample(array, SAMPLE) for key, array in audit.items()}})


if __name__ == "__main__":
    {"serve": serve, "export": export}[sys.argv[1]](*sys.argv[2:])
