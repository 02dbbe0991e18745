import ctypes
import os
import sys
from pathlib import Path

import pytest

from nevel.base import settings
from nevel.engine.native import cache, compiler

KEY = "a" * 40
ACCESS_LIST = 4
BLOCK = 4096


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def test_what_is_written_is_read(folder):
    assert cache.read(KEY) is None
    cache.write(KEY, b"code")
    assert cache.read(KEY) == b"code"


def share(folder, *, writable):
    """With every user of the machine."""
    if sys.platform != "win32":
        return folder.chmod(0o777 if writable else 0o755)
    security, descriptor = ctypes.windll.advapi32, ctypes.c_void_p()
    text = f"D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;BA)(A;OICI;{'FA' if writable else 'FRFX'};;;WD)"
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse(text, 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(folder), ACCESS_LIST, descriptor)


def test_it_lies_where_the_system_keeps_caches(monkeypatch, tmp_path):
    monkeypatch.delenv("NEVEL_KERNEL_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "posix"))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "nt"))
    assert settings.kernel_cache() == Path(tmp_path, os.name, "nevel", "kernels")


def test_a_folder_that_others_can_only_read_is_used(folder):
    folder.mkdir()
    share(folder, writable=False)
    cache.write(KEY, b"code")
    assert cache.read(KEY) == b"code"


def test_a_folder_that_others_can_write_to_is_not_used(folder, caplog):
    folder.mkdir()
    share(folder, writable=True)
    cache.write(KEY, b"code")
    assert cache.read(KEY) is None and not list(folder.iterdir())
    assert "Other users" in caplog.text


@pytest.mark.parametrize(
    "setting", ["off", os.path.join(__file__, "kernels")], ids=["off", "impossible"]
)
def test_it_is_optional(monkeypatch, tmp_path, setting):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", setting)
    cache.write(KEY, b"code")
    assert cache.read(KEY) is None and not list(tmp_path.iterdir())


def test_a_relative_folder_stays_the_one_that_was_checked(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", tmp_path.name)
    cache.write(KEY, b"code")
    monkeypatch.chdir(tmp_path.name)
    assert cache.read(KEY) == b"code"


def test_beyond_the_limit_the_oldest_entries_go_and_nothing_else(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 3 * BLOCK)
    folder.mkdir(mode=0o700)
    names = ["notes.kernel", *(f"{digit * 40}.kernel" for digit in "1234")]
    for age, name in enumerate(names):
        (folder / name).write_bytes(bytes(100))
        os.utime(folder / name, (age, age))
    cache.write(KEY, b"code")
    assert {path.name for path in folder.iterdir()} == {names[0], *names[3:], f"{KEY}.kernel"}


@pytest.mark.parametrize(("limit", "left"), [(10 * BLOCK, 11), (10 * BLOCK - 1, 6)])
def test_a_sample_of_the_entries_tells_the_size_of_all(folder, monkeypatch, limit, left):
    monkeypatch.setattr(cache, "LIMIT", limit)
    monkeypatch.setattr(cache, "_SAMPLE", 3)
    folder.mkdir(mode=0o700)
    for number in range(10):
        (folder / f"{number:040}.kernel").write_bytes(bytes(BLOCK))
    cache.write(KEY, b"code")
    assert len(cache.entries(folder)) == left


def test_a_process_that_keeps_compiling_keeps_trimming(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 7 * BLOCK)
    monkeypatch.setattr(cache, "_WRITES_PER_TRIM", 4)
    for number in range(100):
        cache.write(f"{number:040}", bytes(100))
    assert 0 < len(cache.entries(folder)) <= 12


def test_a_small_entry_counts_as_the_block_that_it_takes(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 9 * BLOCK)
    folder.mkdir(mode=0o700)
    for number in range(10):
        (folder / f"{number:040}.kernel").write_bytes(bytes(72))
    cache.write(KEY, b"code")
    assert len(cache.entries(folder)) == 6


@pytest.mark.parametrize(
    "source", ["native/product.py", "formula.py", "primitives.py", "sizes/estimates.py"]
)
def test_no_code_is_taken_from_another_version_of_what_generates_it(source, monkeypatch):
    version, read = compiler._generator_version.__wrapped__, Path.read_bytes
    before, changed = version(), Path(compiler.__file__).parents[1] / source
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path == changed))
    assert version() != before
