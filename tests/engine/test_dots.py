"""Each dot instruction is chosen for its processors, and generates code for them."""

import llvmlite.binding as llvm
import pytest

from nevel.engine.formula import identity
from nevel.engine.native import compiler, ir
from nevel.engine.native.axes import Axis
from nevel.engine.native.dots import Dot
from nevel.engine.native.kernel import Finish, Typed
from nevel.engine.native.product import Product
from nevel.engine.native.target import Target
from nevel.engine.native.tiling import best_tile

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("target", "small", "instruction"),
    [
        (Target(X86, "cascadelake", "+avx512bw,+avx512vnni", 16, 32), False, "vpdpbusd\t%zmm"),
        (Target(X86, "alderlake", "+avx2,+avxvnni", 8, 16), False, "vpdpbusd\t%ymm"),
        (Target(X86, "skylake-avx512", "+avx512bw,-avx512vnni", 16, 32), True, "vpmaddubsw\t%zmm"),
        (Target(X86, "haswell", "+avx2", 8, 16), False, "vpmaddwd\t%ymm"),
        (Target(X86, "nehalem", "+ssse3", 4, 16), True, "pmaddubsw\t%xmm"),
        (Target(ARM, "cortex-a76", "+dotprod", 4, 32), False, "sdot\t"),
    ],
)
def test_a_product_of_bytes_uses_the_instruction_of_its_target(target, small, instruction):
    assembly = assembly_of(Dot.for_bytes(target, small), target)
    assert all(part in assembly for part in instruction.split("\t"))


def test_a_product_in_bfloat16_uses_its_instruction():
    target = Target(X86, "znver4", "+avx512bf16", 16, 32)
    assert "vdpbf16ps" in assembly_of(Dot.for_bfloat16(target), target)


def assembly_of(dot, target):
    tile = best_tile(8, 32, target, dot.spare_registers)
    nest = (), (Axis(8, (50, 0, 32)),), (Axis(50, (1, tile.columns, 0)),), 32, 50 * tile.columns
    product = Product(*nest, (0, 0, 0), tile, dot, finish=Finish(identity(dot.dtype)))
    kernel = Typed(product, ("float32", "float32", dot.dtype.name))
    module = llvm.parse_assembly(ir.module({"f": compiler.kernel_generator(kernel, target)()}))
    module.triple = target.triple
    return compiler._machine(target).emit_assembly(module)
