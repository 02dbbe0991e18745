import collections
import hashlib
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
from nevel.engine import session
from nevel.engine.actions import Load, Native, Use, uses_of
from nevel.engine.array import storage
from nevel.engine.buffer import Buffer
from nevel.engine.native import compiler, target
from nevel.engine.native.axes import Axis
from nevel.engine.native.builder import Builder
from nevel.engine.native.movement import copy_kernel
from nevel.engine.values import Step, Writer
from nevel.graph import plan_at_once, plan_of
from tests.engine.guarded import CHECKS, FAMILIES, TILINGS

ACCESS_VIOLATION = 0xC0000005  # how Windows ends a process


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NEVEL_ENGINE": "native"} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize("family", CHECKS)
@pytest.mark.parametrize("tiling", TILINGS)
def test_random_shapes_behind_guard_pages(tiling, family):
    first = 100 * list(TILINGS).index(tiling)
    done = python("-m", "tests.engine.guarded", tiling, family, str(first), "6")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("at_end", "offset"), [(False, -4), (True, 40)])
def test_the_guard_pages_do_guard(at_end, offset):
    source = f"""
import ctypes, tests.engine.guarded as g
g.at_end = {at_end}
array = g.guarded(10)
ctypes.c_int32.from_address(array.ctypes.data + {offset}).value
"""
    status = python("-c", source).returncode
    assert status == ACCESS_VIOLATION or -status in (signal.SIGSEGV, signal.SIGBUS)


def planned(family, seed):
    function, _, inputs = family(np.random.default_rng(seed))
    variables = [
        nn.Variable(x, need_grad=True) if type(x) is tuple else nn.Variable.from_numpy_array(x)
        for x in inputs
    ]
    y = function(*variables)
    y.forward(clear_no_need_grad=True)
    return plan_of(y).program


@pytest.mark.parametrize(
    ("other", "machine"),
    [
        (target.Target("aarch64-unknown-linux-gnu", "generic", "+neon", 4, 32), 183),
        (target.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "", 16, 32), 62),
    ],
    ids=["aarch64", "avx512"],
)
def test_kernels_compile_for_other_machines_and_call_no_library(use_tier, other, machine):
    use_tier("native")
    steps = [step for family in FAMILIES for step in planned(family, 0).steps]
    kernels = [use.kernel for s in steps if isinstance(s.action, Native) for use in s.action.uses]
    for kernel in {str(kernel)[:30]: kernel for kernel in kernels}.values():
        code = compiler.object_code({"body": compiler.kernel_generator(kernel, other)}, other)
        assert int.from_bytes(code[18:20], "little") == machine  # ELF's e_machine
        assert not any(name in code for name in (b"expf\0", b"tanhf\0", b"logf\0", b"sqrtf\0"))


@pytest.mark.parametrize(
    ("function", "by_numpy"),
    [
        (F.exp, np.exp),
        (F.tanh, np.tanh),
        (F.erf, np.vectorize(math.erf)),
        (F.sin, np.sin),
        (F.cos, np.cos),
        (F.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (F.relu, lambda x: np.maximum(x, 0)),
    ],
)
def test_elementary_functions_are_accurate_everywhere(use_tier, function, by_numpy):
    use_tier("native")
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 5000), np.linspace(0, 89, 50001), [np.inf]])
    sizes = np.concatenate([sizes, np.arange(5000) * np.pi / 2])
    x = np.float32([*sizes, *-sizes, np.nan])
    y = function(nn.Variable.from_numpy_array(x))
    y.forward()
    with np.errstate(over="ignore", invalid="ignore"):
        expected = np.float32(by_numpy(np.float64(x)))
    np.testing.assert_allclose(y.d, expected, 6e-7, 2e-38)
    assert np.nanmax(abs(y.d)) == np.nanmax(abs(expected))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a * 3 - b * 3,
        lambda a, b: a * a - b * b,
        lambda a, b: (a * 0.1 + b) / a - 1,
        lambda a, b: a * a + -b * b,
    ],
)
def test_fused_arithmetic_rounds_after_each_op(use_tier, function):
    """Or equal products would not cancel, and the root of their difference could be NaN."""
    use_tier("native")
    values = np.random.default_rng(0).normal(size=101).astype(np.float32)
    y = function(*(nn.Variable.from_numpy_array(values) for _ in range(2)))
    y.forward(clear_buffer=True)
    assert str(plan_of(y)).count("native") == 1
    np.testing.assert_array_equal(y.d, function(values, values))


def test_a_long_pipeline_fits_the_stack_of_a_thread_on_windows(use_tier, monkeypatch):
    """Each product copies its whole left operand to the stack, as a prime depth has no parts."""
    use_tier("native")
    y, w = nn.Variable((16, 1021, 96)), nn.Variable((16, 1021, 1021))
    for _ in range(3):
        y = F.reshape(F.batch_matmul(y, w, transpose_a=True), y.shape)
    y.forward(clear_buffer=True)
    frames, scratch = collections.Counter(), Builder.scratch

    def counted(b, size, dtype=storage.FLOAT):
        frames[b] += size * dtype.itemsize
        return scratch(b, size, dtype)

    monkeypatch.setattr(Builder, "scratch", counted)
    for use in (use for step in plan_of(y).program.steps for use in uses_of(step)):
        compiler.kernel_generator(use.kernel, target.host())()
    assert 2**20 < max(frames.values()) <= 3 * 2**19


@pytest.mark.parametrize("residual", [(1, 1, 1), (3, 8, 12), (1, 8, 12), (1, 1, 12)])
def test_the_phases_of_a_deconvolution_share_their_code_where_the_finish_allows(use_tier, residual):
    use_tier("native")
    rng = np.random.default_rng(0)
    maps = 21  # more than any target has lanes, or the taps would fill them instead
    x, w, more = (rng.normal(size=s) for s in ((3, 4, 6, 40), (40, 4, 4, maps), (*residual, maps)))
    images, weight, added = map(nn.Variable.from_numpy_array, map(np.float32, (x, w, more)))
    y = F.deconvolution(images, weight, pad=(1, 1), stride=(2, 2), channel_last=True) + added
    y.forward(clear_buffer=True)
    expected = np.zeros((3, 10, 14, maps))
    for i, j in np.ndindex(4, 4):
        expected[:, i : i + 8 : 2, j : j + 12 : 2] += x @ w[:, i, j]
    np.testing.assert_allclose(y.d, expected[:, 1:-1, 1:-1] + more, atol=1e-4)
    (phases,) = (uses for step in plan_of(y).program.steps if len(uses := uses_of(step)) == 4)
    moves_apart = residual[0] == 1 and residual[2] > 1
    assert len({use.kernel for use in phases}) == (4 if moves_apart else 1)


def test_a_nan_stays_in_its_sample_and_is_not_lost(use_tier):
    use_tier("native")
    x = nn.Variable.from_numpy_array(np.ones((3, 5, 6, 6), np.float32))
    x.d[1, 2, 3, 3] = np.nan
    h = F.convolution(x, nn.Variable.from_numpy_array(np.ones((7, 5, 3, 3))), pad=(1, 1))
    y = F.softmax(F.reshape(F.max_pooling(F.relu(h), (2, 2)), (3, -1)))
    y.forward(clear_buffer=True)
    assert np.isnan(y.d).all(1).tolist() == np.isnan(y.d).any(1).tolist() == [False, True, False]


def digest_of_training():
    """Of a network large enough for every kernel to use the threads."""
    x = nn.Variable.from_numpy_array(np.random.RandomState(0).randn(32, 8, 16, 16))
    with nn.parameter_scope("", {}):
        nn.seed(0)
        h = F.relu(PF.batch_normalization(PF.convolution(x, 16, (3, 3), pad=(1, 1))))
        loss = F.mean(F.softmax_cross_entropy(PF.affine(h, 10), nn.Variable((32, 1))))
        solver = S.Adam()
        solver.set_parameters(parameters := nn.get_parameters())
    plan_at_once(loss)
    for _ in range(3):
        loss.forward(clear_no_need_grad=True)
        solver.zero_grad()
        loss.backward(clear_buffer=True)
        solver.update()
    return hashlib.sha256(b"".join(each.d.tobytes() for each in parameters.values())).hexdigest()


TRAIN = "from tests.engine.test_kernels import digest_of_training as train\n"


def test_the_bits_do_not_depend_on_the_number_of_threads():
    runs = [python("-c", TRAIN + "print(train())", OMP_NUM_THREADS=count) for count in "125"]
    assert [run.returncode for run in runs] == [0, 0, 0], runs[0].stderr
    assert len({run.stdout for run in runs}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_a_large_convolution_starts_the_threads():
    source = (
        "import os, nnabla as nn, nnabla.parametric_functions as PF\n"
        "from nevel.graph import plan_at_once\n"
        "plan_at_once(y := PF.convolution(nn.Variable((8, 32, 56, 56)), 64, (3, 3), pad=(1, 1)))\n"
        "before = len(os.listdir('/proc/self/task'))\n"
        "y.forward()\n"
        "print(len(os.listdir('/proc/self/task')) - before)"
    )
    done = python("-c", source, OMP_NUM_THREADS="4")
    assert done.returncode == 0 and int(done.stdout) >= 3, done.stderr


@pytest.mark.posix("it forks")
def test_a_forked_child_does_not_wait_for_its_parent_s_threads():
    source = """
import math
import os, signal
first = train()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(train() != first)
assert os.wait()[1] == 0
"""
    done = python("-c", TRAIN + source, OMP_NUM_THREADS="2")
    assert done.returncode == 0, done.stderr


def test_a_damaged_cache_entry_is_rebuilt(tmp_path):
    def run():
        # With a spare core, a helper would compile some kernels, and chance would decide which.
        variables = {"NEVEL_KERNEL_CACHE": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}
        done = python("-c", TRAIN + "print(train())", **variables)
        assert done.returncode == 0, done.stderr
        return done.stdout, {path: path.read_bytes() for path in (tmp_path / "cache").iterdir()}

    digest, entries = run()
    assert os.name == "nt" or (tmp_path / "cache").stat().st_mode & 0o777 == 0o700
    paths = sorted(entries)  # all of them, so that the same kernels are compiled together again
    for number, path in enumerate(paths):
        cut, flipped = entries[path][:-1], bytes([*entries[path][:-1], entries[path][-1] ^ 1])
        path.write_bytes((cut, flipped, entries[paths[number - 1]])[number % 3])
    assert run() == (digest, entries)


def test_a_result_may_overlap_its_input(tier):
    values = np.arange(600, dtype=np.float32)
    whole, x = nn.NdArray.from_numpy_array(values), nn.Variable((400,))
    y = x * 2
    x.data, y.data = whole.narrow(0, 0, 400), whole.narrow(0, 200, 400)
    y.forward()
    np.testing.assert_array_equal(whole.data[200:], values[:400] * 2)


def test_a_kernel_is_refused_memory_that_does_not_fit():
    value = Writer().emit(Load(0), [], (6,))
    buffers = {value: Buffer(6, value.dtype)}

    def bind(axis, *offsets):
        step = Step(Native((Use(copy_kernel([axis]), (0, 0), offsets),)), (value,), [], Writer())
        session.run_once(step, [np.zeros(6, np.float32)], {})

    with pytest.raises(ValueError, match="needs 7"):
        bind(Axis(7, (1, 1)))
    with pytest.raises(ValueError, match="needs 4 values from 3"):
        bind(Axis(4, (1, 1)), 0, 3)
    with pytest.raises(IndexError, match="before the start"):
        bind(Axis(3, (-1, 1)))
    with pytest.raises(ValueError, match="contiguous"):
        buffers[value].point_at(np.zeros(12, np.float32)[::2])


@pytest.mark.posix("Python's mmap cannot reserve addresses without memory on Windows")
def test_kernels_load_in_a_crowded_address_space():
    """Code reaches its constants by 32-bit offsets, and CUDA reserves gigabytes in between."""
    source = """
import mmap, numpy as np, nnabla as nn
from nevel.graph import plan_at_once
held, x = [], nn.Variable.from_numpy_array(np.float32([1, 2]))
for factor in range(2, 8):
    held += [mmap.mmap(-1, 4096, prot=0) for _ in range(3000)]  # fills the small gaps
    gap = mmap.mmap(-1, 4096, prot=0)
    held.append(mmap.mmap(-1, 2**32, prot=0))
    gap.close()
    y = x * factor + 1
    plan_at_once(y)
    y.forward(clear_buffer=True)
    assert y.d.tolist() == [factor + 1, 2 * factor + 1]
"""
    done = python("-c", source)
    assert done.returncode == 0, done.stderr
