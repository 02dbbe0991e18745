"""Machine code is shared while it is held, and gives its memory back when it is not."""

import ctypes
import gc
import mmap
import sys
from pathlib import Path

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
import nnabla.solvers as S
from nevel.engine import cache
from nevel.engine.native import cache as on_disk
from nevel.engine.native import compiler, target
from nevel.engine.native.axes import Axis
from nevel.engine.native.movement import copy_kernel

pytestmark = pytest.mark.skipif(not target.is_supported(), reason="needs native kernels")


def load(size):
    return compiler.load_kernel(copy_kernel([Axis(size, (1, 1))]), target.host())


def unload():
    gc.collect()
    with compiler._lock:
        compiler._unload_dropped()


def generated_bytes():
    """The size of the executable memory that comes from no file."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def test_a_kernel_is_loaded_once_for_all_who_hold_it():
    first = load(11)
    load(12)
    assert load(11) is first


def test_code_that_finds_a_new_holder_in_time_stays_loaded():
    address = load(13).address
    held = load(13)
    unload()
    assert held.address == address and load(13) is held


def copies(code, size):
    """Whether it copies just so many numbers."""
    source, out = np.ones(size + 1, np.float32), np.zeros(size + 1, np.float32)
    operands = np.array([source.ctypes.data, out.ctypes.data])
    code.function(*[ctypes.c_int64] * 3)(operands.ctypes.data, 0, 1)
    return out.tolist() == [1] * size + [0]


def load_together(*sizes):
    return compiler.load_kernels([copy_kernel([Axis(n, (1, 1))]) for n in sizes], target.host())


def test_a_kernel_outlives_those_that_were_compiled_with_it(monkeypatch):
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", "off")
    unload()
    before = set(compiler._units)
    kept = load_together(901, 902, 903)[1]
    unload()
    assert len(set(compiler._units) - before) == 1 and copies(kept, 902)
    assert all(map(copies, load_together(901, 903), (901, 903)))
    del kept
    unload()
    assert set(compiler._units) == before


def test_a_kernel_is_found_in_the_cache_whatever_it_was_compiled_with(monkeypatch, tmp_path):
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", str(tmp_path / "kernels"))
    load_together(904, 905)
    load_together(906, 907)
    unload()
    monkeypatch.setattr(compiler, "object_code", None)
    assert all(map(copies, load_together(907, 904, 907), (907, 904, 907)))


def test_a_kernel_whose_code_has_left_the_cache_is_compiled_again(monkeypatch, tmp_path):
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", str(tmp_path / "kernels"))
    load_together(908, 909)
    unload()
    max(on_disk.entries(tmp_path / "kernels"), key=lambda path: path.stat().st_size).unlink()
    assert copies(load(909), 909)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_dropped_graphs_leave_no_code_behind(use_tier, monkeypatch):
    use_tier("native")
    monkeypatch.setattr(cache, "CAPACITY", 2 * cache.GRAPH)

    def size_after(widths):
        for width in widths:
            F.sin(F.tanh(nn.Variable((width,)))).forward(clear_buffer=True)
            gc.collect()
        return generated_bytes()

    before, more = size_after(range(101, 106)), range(106, 126)
    # Each graph that stayed would keep a page. The two that the cache holds may differ by a few.
    assert before > 0 and size_after(more) - before < len(more) // 2 * mmap.PAGESIZE


def test_what_is_still_held_runs_after_all_else_is_unloaded(use_tier):
    """The tangent is the C library's, so this also shows that each load finds that function."""
    use_tier("native")
    x, solver = nn.Variable.from_numpy_array(np.zeros(5, np.float32), need_grad=True), S.Sgd(1)
    solver.set_parameters({"x": x})
    y = F.tan(x)
    for step in range(1, 4):
        x.g = -0.25
        solver.update()
        y.forward(clear_buffer=True)
        np.testing.assert_allclose(y.d, np.tan(step / 4), rtol=1e-6)
        cache.entries.clear()
        unload()
