"""One model in several threads and processes, also while one of them is compiling it."""

import os
import subprocess
import sys

import numpy as np
import pytest

import nnabla.functions as F
from nevel.engine import weights
from nevel.engine.compiled import Compiled, Runtime
from nevel.engine.formula import FLOAT
from tests.convert.models import saved
from tests.serving.onnx_models import normal, write


def test_no_program_finds_a_weight_that_is_still_being_copied(monkeypatch, on_numpy):
    runtime, weight, x = Runtime(), normal(5), normal(1, 5)[0]
    found = []

    def program():
        return Compiled(lambda x: x + runtime.weight(weight), [((5,), FLOAT)], runtime)

    class Slow(np.ndarray):
        """Another program is made and run just before this is filled."""

        def __setitem__(self, key, value):
            monkeypatch.undo()
            found.extend(program()([x]))
            super().__setitem__(key, value)

    monkeypatch.setattr(weights, "allocate", lambda *type_: np.zeros(*type_).view(Slow))
    found.extend(program()([x]))
    np.testing.assert_array_equal(found, [x + weight] * 2)


@pytest.mark.posix("it forks")
def test_a_child_that_is_forked_in_mid_trace_traces_for_itself(tmp_path):
    source = """
import gc, os, signal, sys, threading
import nevel
from nevel.serving.onnx import lowering

model, compiled = nevel.load(sys.argv[1]), lowering.compiled
tracing, forked = threading.Event(), threading.Event()

def slowly(*arguments):
    lowering.compiled = compiled
    tracing.set()
    forked.wait()
    return compiled(*arguments)

lowering.compiled = slowly
threading.Thread(target=model, args=[[1]]).start()
tracing.wait()
if os.fork() == 0:
    signal.alarm(30)
    print(model([2, 3]), gc.isenabled(), flush=True)
    os._exit(0)
forked.set()
os.wait()
"""
    path = write(tmp_path, "(float[n] x) => (float[n] y) { y = Neg(x) }")
    command = [sys.executable, "-c", source, path]
    environment = os.environ | {"NEVEL_ENGINE": "interpret"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "[-2. -3.] True\n"


@pytest.mark.posix("it forks")
def test_forked_workers_draw_numbers_of_their_own(tmp_path):
    source = """
import os, sys
import nevel

for model in map(nevel.load, sys.argv[1:]):
    model([[1] * 64])
    for worker in range(2):
        if os.fork() == 0:
            print(model([[1] * 64]).tolist(), flush=True)
            os._exit(0)
        os.wait()
    print(model([[1] * 64]).tolist(), flush=True)
"""
    paths = [
        write(tmp_path, "(float[1, 64] x) => (float[1, 64] y) { y = RandomUniformLike(x) }"),
        saved(tmp_path / "traced.nnp", F.dropout, (1, 64)),
        saved(tmp_path / "interpreted.nnp", lambda x: F.nonzero(F.dropout(x)), (1, 64)),
    ]
    environment = os.environ | {"NEVEL_ENGINE": "interpret"}
    lines = subprocess.check_output([sys.executable, "-c", source, *paths], env=environment)
    assert len(set(lines.splitlines())) == 9
