import ctypes
import dataclasses
import math
import os
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

from nevel.base import caches
from nevel.engine import formula
from nevel.engine.native import compiler, target
from nevel.engine.native.builder import Builder, Pointer
from nevel.engine.native.ir import POINTER
from tests.engine.test_kernels import python

WIDEST_REGISTER = """
import llvmlite.binding as llvm
from nevel.engine.native import compiler, target

host = target.host()
module = llvm.parse_assembly(
    "define <16 x float> @twice(<16 x float> %x) {"
    "  %y = fadd <16 x float> %x, %x  ret <16 x float> %y }"
)
print(host.lanes, host.registers, "zmm" in compiler._new_machine(host).emit_assembly(module))
"""


@pytest.mark.skipif(target.host().lanes < 16, reason="needs AVX-512")
@pytest.mark.parametrize(("setting", "expected"), [("on", "16 32 True"), ("off", "8 16 False")])
def test_avx512_can_be_switched_off(setting, expected):
    environment = os.environ | {"NEVEL_AVX512": setting}
    command = [sys.executable, "-c", WIDEST_REGISTER]
    assert subprocess.check_output(command, env=environment, text=True).strip() == expected


def applying(operation, dtype=formula.FLOAT, stack=0):
    """Generates a function that replaces four numbers by the operation's results."""

    def generate():
        b = Builder([POINTER], lanes=4)
        numbers = Pointer(b.code, b.code.parameters[0], np.dtype(dtype))
        x = numbers.load(4)
        if stack:
            x += (b.zeros(stack) + numbers.as_int() % 2).load(4)
        numbers.store(x.apply(operation, *[x.constant(0.25)] * (operation in OF_TWO)))
        b.code.leave()
        return b.code

    return generate


OF_TWO = {"pow": math.pow, "atan2": math.atan2, "fmod": math.fmod, "div": lambda x, y: x / y}
NOT_IN_MATH = {"rint": round, "sigmoid": lambda x: 1 / (1 + math.exp(-x))}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_function_is_found_on_the_plainest_processor(dtype, monkeypatch):
    """An x86-64 without SSE4.1 cannot round, so there LLVM adds calls of the C library."""
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", "off")  # its keys know nothing of this file
    plain = target.host()
    if plain.triple.startswith("x86"):
        plain = dataclasses.replace(plain, cpu="x86-64", features="")
    for operation in sorted({*formula.REAL, "fmod"}):
        numbers = np.array([0.1, 0.4, 0.6, 0.95], dtype) + (operation == "acosh")
        function = (OF_TWO | NOT_IN_MATH).get(operation) or getattr(math, operation)
        expected = [function(x, *[0.25] * (operation in OF_TWO)) for x in numbers.tolist()]
        code = compiler.load_function(f"{operation} {dtype}", applying(operation, dtype), plain)
        code.function(ctypes.c_void_p)(numbers.ctypes.data)
        np.testing.assert_allclose(numbers, expected, 1e-5, err_msg=operation)


def test_on_windows_a_frame_larger_than_a_page_is_probed():
    """Wine would not miss the probe, because its stacks are whole from the start."""
    windows = target.Target("x86_64-pc-windows-msvc", "haswell", "", 8, 16)
    small, large = (
        compiler.object_code({"f": applying("sin", stack=n)}, windows) for n in (8, 2048)
    )
    assert large.startswith(b"\x7fELF") and b"__chkstk" in large and b"__chkstk" not in small


def test_on_apple_s_processors_no_call_is_direct():
    """The loader builds no bridge there, and a call reaches only 128 MiB."""
    apple = target.Target("arm64-apple-darwin23.0.0", "apple-m1", "", 4, 32)
    for operation in "sin", "floor", "exp":
        binary = compiler.object_code({"f": applying(operation, stack=2**18)}, apple)
        sections = llvm.ObjectFileRef.from_data(binary).sections()
        (text,) = (each.data() for each in sections if each.is_text())
        branch_and_link = np.frombuffer(text, "<u4") >> 26 == 0b100101
        assert text and not branch_and_link.any()


def test_the_system_tells_the_size_of_the_cache():
    size = caches.second_level_cache()
    if size is None and sys.platform == "linux":
        pytest.skip("this machine's /sys lists no caches")
    assert 2**17 <= size <= 2**26 and size % 2**16 == 0


TRAINING = """
import numpy as np, nnabla as nn, nnabla.functions as F, nnabla.solvers as S
from nevel.engine.native import target

w, solver = nn.Variable.from_numpy_array(np.ones((3, 1), "f"), need_grad=True), S.Sgd(0.5)
solver.set_parameters({"w": w})
loss = F.sum(F.affine(nn.Variable.from_numpy_array(np.ones((2, 3), "f")), w))
for _ in range(6):
    loss.forward(clear_no_need_grad=True)
    solver.zero_grad()
    loss.backward(clear_buffer=True)
    solver.update()
print(target.is_supported(), w.d.sum())
"""

HOSTS = {
    "denies executable memory": (
        "import ctypes, sys\n"
        "SET_MDWE, REFUSE = 65, 1\n"
        "if sys.platform != 'linux' or ctypes.CDLL(None).prctl(SET_MDWE, REFUSE, 0, 0, 0):\n"
        "    sys.exit(77)"
    ),
    "cannot load LLVM": (
        "import ctypes\n"
        "load = ctypes.CDLL.__init__\n"
        "def refuse(self, name, *rest, **options):\n"
        "    if 'llvmlite' in str(name):\n"
        "        raise OSError('failed to map segment from shared object')\n"
        "    load(self, name, *rest, **options)\n"
        "ctypes.CDLL.__init__ = refuse"
    ),
    "runs 32-bit programs on a 64-bit processor": (
        "import llvmlite.binding as llvm\n"
        "llvm.get_process_triple = lambda: 'armv7l-unknown-linux-gnueabihf'"
    ),
    "is Windows on ARM": (
        "import llvmlite.binding as llvm\n"
        "llvm.get_process_triple = lambda: 'aarch64-pc-windows-msvc'"
    ),
}


@pytest.mark.parametrize("host", HOSTS)
def test_a_host_that_cannot_run_kernels_says_so_once_and_trains(host):
    done = python("-c", HOSTS[host] + TRAINING)
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == "False -15.0"
    assert (done.stdout + done.stderr).count("Computing with NumPy") == 1
