import os
import subprocess
import sys

import pytest

from nevel.engine.native import target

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
