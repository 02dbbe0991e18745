"""Downloads that break off, from a server on loopback."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nevel.base import display
from nevel.data import retry
from nnabla.utils.download import download
from tests.data.serving import FOR_GOOD, hosting
from tests.links import needs_links

CONTENT = np.random.default_rng(0).bytes(50_000)


@pytest.fixture(autouse=True)
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with hosting() as running:
        running.files["/a"] = CONTENT
        yield running


@pytest.fixture
def get(host, tmp_path):
    def run(path="/a", **options):
        with download(host.address + path, tmp_path / "a.bin", **options) as file:
            return file.read()

    return run


@pytest.fixture
def break_off(host, get, tmp_path):
    """Leaves the first 20,000 bytes."""

    def run(**options):
        host.cuts = [20_000, *FOR_GOOD]
        with pytest.raises(OSError, match=r"/a is cut short.*goes on from the 20,000 bytes"):
            get(**options)
        host.starts.clear()

    return run


@pytest.mark.parametrize("seed", range(4))
def test_one_call_outlasts_broken_connections(host, get, tmp_path, seed):
    cuts = np.random.default_rng(seed).integers(1, 9000, len(retry.PAUSES)).tolist()
    host.cuts = list(cuts)
    assert get() == CONTENT
    assert host.starts == [0, *np.cumsum(cuts)]
    assert os.listdir(tmp_path) == ["a.bin"]


@pytest.mark.parametrize("header", ["ETag", "Last-Modified"])
def test_the_next_call_asks_only_for_the_rest(host, get, break_off, tmp_path, header):
    host.version_header = header
    break_off()
    assert not (tmp_path / "a.bin").exists()
    assert get() == CONTENT
    assert host.starts == [20_000]
    assert os.listdir(tmp_path) == ["a.bin"]


@pytest.mark.parametrize("size", [100, 50_000])
@pytest.mark.parametrize("heeds_if_range", [True, False])
def test_two_versions_are_never_joined(host, get, break_off, heeds_if_range, size):
    break_off()
    host.files["/a"], host.if_range = CONTENT[::-1][:size], heeds_if_range
    assert get() == CONTENT[::-1][:size]


def test_a_part_from_another_address_is_not_continued(host, get, break_off):
    break_off()
    host.files["/b"] = CONTENT
    assert get("/b") == CONTENT
    assert host.starts == [0]


def test_a_server_without_ranges_sends_it_all_again(host, get, break_off):
    break_off()
    host.ranges = False
    assert get() == CONTENT


@pytest.mark.parametrize("change", [{"version_header": None}, {"weak": True}])
def test_a_part_of_no_known_version_is_dropped(host, get, tmp_path, change):
    vars(host).update(change, cuts=[20_000] * 6)
    with pytest.raises(OSError, match=r"30,000 bytes did not arrive\.$"):
        get()
    assert not os.listdir(tmp_path)


def test_a_file_that_is_gone_takes_its_part_along(host, get, break_off, tmp_path):
    break_off()
    host.files.clear()
    with pytest.raises(FileNotFoundError, match="/a does not exist"):
        get()
    assert not os.listdir(tmp_path)


@needs_links
def test_the_old_file_stays_until_the_new_one_is_whole(get, break_off, tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    (tmp_path / "old").chmod(0o600)
    (tmp_path / "a.bin").symlink_to("old")
    break_off(allow_overwrite=True)
    assert get() == b"old"
    assert get(allow_overwrite=True) == (tmp_path / "old").read_bytes() == CONTENT
    assert (tmp_path / "old").stat().st_mode & 0o777 == 0o600


def test_a_killed_download_is_resumed(host, get, tmp_path):
    killed = threading.Event()
    host.before_the_end = lambda: killed.wait(60)
    source = "import sys; from nnabla.utils.download import download; download(*sys.argv[1:])"
    command = [sys.executable, "-c", source, host.address + "/a", tmp_path / "a.bin"]
    with subprocess.Popen(command) as child:
        while [part.stat().st_size for part in tmp_path.glob(".*.part")] != [len(CONTENT) - 1]:
            assert child.poll() is None
            time.sleep(0.01)
        child.kill()
    killed.set()
    assert not (tmp_path / "a.bin").exists()
    assert get() == CONTENT
    assert host.starts == [0, len(CONTENT) - 1]


def test_of_several_callers_one_fetches(host, get, tmp_path):
    host.before_the_end = lambda: time.sleep(0.2)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get, ["/a"] * 4)) == [CONTENT] * 4
    assert host.starts == [0]
    assert os.listdir(tmp_path) == ["a.bin"]


def test_without_locks_nothing_is_kept_between_calls(host, get, tmp_path, no_locks):
    host.cuts = [100, *FOR_GOOD]
    with pytest.raises(OSError, match=r"did not arrive\.$"):
        get()
    assert not os.listdir(tmp_path)
    host.cuts = [100]
    assert get() == CONTENT
    assert os.listdir(tmp_path) == ["a.bin"]


def test_a_missing_folder_is_named(host, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere[/\\]+a\.bin"):
        download(host.address + "/a", tmp_path / "nowhere/a.bin")


@pytest.mark.parametrize("has_length", [True, False])
def test_progress_is_shown(host, get, capsys, monkeypatch, has_length):
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)
    host.files["/a"], host.length = bytes(3_000_000), has_length
    get()
    start = "Fetching: 100%, 3.0 MB" if has_length else "Fetching, 3.0 MB"
    assert start in capsys.readouterr().err
