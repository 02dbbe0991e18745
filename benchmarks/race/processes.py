"""Each contestant has a process of its own, which answers each line of input with a line of JSON.

The processes belong to several environments, so this module needs nothing that is installed.
"""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SETTLE_SECONDS = 0.1  # between turns, so that the last contestant's threads stop spinning


def cores():
    return len(os.sched_getaffinity(0))


def start(python, module, *arguments, verbose=False, prefix=(), **variables):
    """Run a module of this repository in another Python."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables |= {"PYTHONPATH": path, "ORT_DISABLE_TELEMETRY": "1"}  # or it reports to Microsoft
    return subprocess.Popen(
        [*prefix, python, "-m", module, *arguments],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if verbose else subprocess.DEVNULL,
        text=True,
        bufsize=1,
    )


def complete(process):
    """Wait for a process that must succeed, and give what it printed."""
    printed, _ = process.communicate()
    if process.returncode:
        raise SystemExit(f"{' '.join(process.args)} failed. --verbose says why.")
    return printed


def answer(process):
    """Its next answer, or None if it has stopped."""
    return json.loads(process.stdout.readline() or "null")


def replier():
    """Within a contestant: a function that sends an answer. What libraries print goes to stderr."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    return lambda value: print(json.dumps(value), file=answers)


def peak_megabytes():
    import resource  # which Windows lacks, where all else of a contestant works

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def sample(array, count):
    """About `count` / 2 elements, from all over the array."""
    flat = array.ravel()
    return flat[:: flat.size // count * 2 + 1].tolist()
