import ctypes
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "nt", reason="only Windows limits paths in this way")

# The block is found by a documented call here, and by an undocumented one in nevel.
FLAGS_BEFORE_AND_AFTER = """
import ctypes
from nevel.cli import main

basics, this_process = (ctypes.c_void_p * 6)(), ctypes.c_void_p(-1)
query = ctypes.windll.ntdll.NtQueryInformationProcess
assert query(this_process, 0, basics, ctypes.sizeof(basics), None) == 0
flags = (ctypes.c_ubyte * 8).from_address(basics[1])
flags[3] &= 0x7F  # as on a machine without LongPathsEnabled
before = int.from_bytes(flags, "little")
main(["version"])
print(int.from_bytes(flags, "little") ^ before)
"""


def python(source):
    done = subprocess.run([sys.executable, "-c", source], input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1])


def test_a_command_sets_the_flag_for_long_paths_and_no_other():
    assert python(FLAGS_BEFORE_AND_AFTER) == 1 << 31


def test_windows_then_says_that_long_paths_are_enabled():
    if not hasattr(ctypes.windll.ntdll, "RtlAreLongPathsEnabled"):
        pytest.skip("Wine has no limit on paths, and no function that tells of one")
    asking = "print(ctypes.windll.ntdll.RtlAreLongPathsEnabled() & 0xFF)"
    assert python(FLAGS_BEFORE_AND_AFTER + asking) == 1
