"""No kernel may compute on memory that nothing has written, not even in lanes that it discards.

Such memory often holds subnormal numbers, and Intel's processors take a hundred times as long for
those. Here it holds nothing else, so the processor's flag for underflow tells whether it was used.
"""

import ctypes
import dataclasses
import platform
import sys

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
from nevel.base import threads
from nevel.engine import memory
from nevel.engine.native import runner, target
from nevel.graph import capture, plan_at_once
from tests.engine.guarded import FAMILIES, TILINGS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="knows only Linux's fenv.h")

UNDERFLOW = 0x10 if platform.machine() == "x86_64" else 0x08


def subnormal(size, dtype):
    return np.full(2 * size, 12345, np.uint32).view(dtype)[:size]


@pytest.fixture
def underflows(use_tier, monkeypatch):
    """For each call of kernels, whether it has underflowed."""
    use_tier("native")
    found, run, libc = [], runner._Launches.run, ctypes.CDLL(None)

    def watched(launches):
        libc.feclearexcept(UNDERFLOW)
        run(launches)
        found.append(bool(libc.fetestexcept(UNDERFLOW)))

    def arrays(layout, workspace):
        return {value: subnormal(value.size, value.dtype) for value in layout.starts}

    monkeypatch.setattr(runner._Launches, "run", watched)
    monkeypatch.setattr(memory.Layout, "arrays", arrays)
    monkeypatch.setattr(capture, "exact_convolutions", lambda nodes, seen: set())
    with threads.own_count(1):  # each thread has flags of its own
        yield found


def test_a_subnormal_operand_is_noticed(underflows):
    x = nn.Variable.from_numpy_array(subnormal(64, np.dtype(np.float32)))
    plan_at_once(y := F.mul_scalar(x, 0.3))
    y.forward()
    assert any(underflows)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("tiling", TILINGS)
def test_kernels_compute_only_on_what_was_written(underflows, monkeypatch, tiling, family):
    lanes, registers = TILINGS[tiling]
    tiled = dataclasses.replace(target.host(), lanes=lanes, registers=registers)
    monkeypatch.setattr(target, "host", lambda: tiled)
    for seed in range(2):
        rng = np.random.default_rng(100 * list(TILINGS).index(tiling) + seed)
        function, _, inputs = family(rng)
        variables = [
            nn.Variable.from_numpy_array(np.float32(rng.uniform(-1, 1, x)), need_grad=True)
            if isinstance(x, tuple)
            else nn.Variable.from_numpy_array(np.float32(x))
            for x in inputs
        ]
        plan_at_once(y := function(*variables))
        y.forward(clear_no_need_grad=True)
        y.backward(rng.uniform(-1, 1, y.shape), clear_buffer=True)
    assert underflows
    assert not any(underflows)
