"""Times saving and loading a long chain of functions, on nevel and on the real nnabla.

    python -m benchmarks.files --nnabla PYTHON [--length 10000]

Each runs this file in a process of its own, which saves the chain as an .nnp and builds its graph
again, with `NnpLoader` and with `load`. The two take turns, and each keeps its least CPU times,
without start-up. The exit status is 1 if nevel is not `--least` times as fast at each.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

TURNS = 3


def contend(length):
    """The seconds that each job takes with this Python's `nnabla`."""
    import nnabla as nn
    import nnabla.functions as F
    import nnabla.parametric_functions as PF
    from nnabla.utils.load import load
    from nnabla.utils.nnp_graph import NnpLoader
    from nnabla.utils.save import save

    x = nn.Variable((2, 4))
    y = PF.affine(x, 4)
    for index in range(1, length):
        y = F.tanh(y) if index % 2 else F.add_scalar(y, index)
    contents = {
        "networks": [{"name": "net", "batch_size": 2, "names": {"x": x}, "outputs": {"y": y}}],
        "executors": [{"name": "run", "network": "net", "data": ["x"], "output": ["y"]}],
    }
    jobs = {
        "save": lambda: save("chain.nnp", contents),
        "NnpLoader": lambda: NnpLoader("chain.nnp").get_network("net"),
        "load": lambda: load("chain.nnp"),
    }
    seconds = {}
    for name, job in jobs.items():
        start = time.process_time()
        job()
        seconds[name] = time.process_time() - start
    return seconds


def times_of(python, length, **environment):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [python, os.path.abspath(__file__), "--contend", "--length", str(length)],
            cwd=folder,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{python} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--nnabla", default=os.environ.get("NNABLA_PYTHON"), help="a Python with nnabla 1.39.0")
    add("--length", type=int, default=10_000, help="the number of functions")
    add("--least", type=float, default=5, help="the lowest ratio that passes")
    add("--contend", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.contend:
        print(json.dumps(contend(arguments.length)))
        return 0
    if not arguments.nnabla:
        parser.error("name nnabla's Python with --nnabla or NNABLA_PYTHON")
    turns = [
        (
            times_of(sys.executable, arguments.length),
            times_of(arguments.nnabla, arguments.length, PYTHONPATH=""),
        )
        for _ in range(TURNS)
    ]
    ours, theirs = (
        {name: min(turn[name] for turn in side) for name in side[0]}
        for side in zip(*turns, strict=True)
    )
    print(f"{'':10}{'nnabla':>9}{'nevel':>9}{'ratio':>7}")
    for name in ours:
        print(f"{name:10}{theirs[name]:8.2f}s{ours[name]:8.2f}s{theirs[name] / ours[name]:7.1f}")
    return int(any(theirs[name] < arguments.least * ours[name] for name in ours))


if __name__ == "__main__":
    sys.exit(main())
