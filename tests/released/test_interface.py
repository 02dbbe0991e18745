import subprocess
import sys

import pytest

from tests.released import interface
from tests.released.breaks import breaks


def test_nothing_that_was_released_is_gone_or_has_changed():
    command = [sys.executable, "-m", "tests.released.interface", "--check"]
    done = subprocess.run(command, cwd=interface.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_file_is_read_whole():
    text = interface.FILE.read_text(encoding="utf-8")
    pinned = interface.from_text(text)
    assert interface.as_text(pinned) == text
    assert pinned["nnabla.Variable"]["d"] == " ="
    assert pinned["nevel.training"]["load_checkpoint"] == "(path, solvers)"
    assert pinned["nevel train"]["--config"] == " takes=1, required=True"
    assert "context" in pinned["nnabla_ext.cudnn"]


def found(old, new, heading="nnabla"):
    def parsed(members):
        lines = "".join(f"  {member}\n" for member in members.split("; ") if member)
        return interface.from_text(f"{heading}:\n{lines}")

    return list(breaks(parsed(old), parsed(new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(x)", "f(x); g(y)"),
        ("f(x)", "f(x=1, y=2, *more, z=3, **rest)"),
        ("f(x, /)", "f(y)"),
        ("f(x, *, y=1)", "f(x, z=0, y=1)"),
        ("f(...)", "f(x)"),
        ("d", "d ="),
    ],
)
def test_additions_pass(old, new):
    assert found(old, new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(x)", ""),
        ("f(x)", "f(y)"),
        ("f(x)", "f(x, y)"),
        ("f(x)", "f(x, *, y)"),
        ("f(x)", "f(x, /)"),
        ("f(x)", "f(*, x)"),
        ("f(x, y)", "f(y, x)"),
        ("f(x, y=1)", "f(x, z=0, y=1)"),
        ("f(x=1)", "f(x)"),
        ("f(x=1)", "f(x=2)"),
        ("f(*, x=1)", "f()"),
        ("f(*xs)", "f()"),
        ("f(*xs)", "f(y=0, *xs)"),
        ("f(**rest)", "f()"),
        ("f(x)", "f(...)"),
        ("f()", "f"),
        ("d", "d()"),
        ("d =", "d"),
    ],
)
def test_changes_fail(old, new):
    assert len(found(old, new)) == 1


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("-c takes=1, required=True", "-c takes='+'; -d takes=0", 0),
        ("-c takes=1, choices=['a']", "-c takes=1, choices=['a', 'b']", 0),
        ("-c takes=1", "", 1),
        ("-c takes=1", "-c takes=0", 1),
        ("-c takes=1", "-c takes=1, required=True", 1),
        ("-c takes=1", "-c takes=1; #1 takes=1, required=True", 1),
        ("-c takes=1", "-c takes=1, choices=['a']", 1),
        ("-c takes=1, choices=['a', 'b']", "-c takes=1, choices=['a']", 1),
        ("-c takes=1, default=3", "-c takes=1, default=4", 1),
    ],
)
def test_flags(old, new, count):
    assert len(found(old, new, "nevel train")) == count


def test_a_missing_module_fails():
    assert list(breaks({"nnabla.lms": {}}, {})) == ["nnabla.lms is gone"]
