import contextlib
import errno
import os
import subprocess
import sys
import time

import pytest

import nevel
import nnabla
from nevel.base import display
from nevel.base.logger import logger
from nevel.cli import main, train


def test_version_succeeds_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "nevel.cli", "version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"Version:{nnabla.__version__}, Build:nevel-{nevel.__version__}\n"
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("flags", ["", "train -c a", "forward -c a -d b -o c -b 0"])
def test_bad_flags_exit_with_2(flags):
    with pytest.raises(SystemExit, match="2"):
        main(flags.split())


def test_an_error_is_one_line_on_stderr(tmp_path, capsys):
    assert main(["train", "-c", str(tmp_path / "gone.nntxt"), "-o", str(tmp_path)]) == 255
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "gone.nntxt" in err


@pytest.mark.parametrize("flags", ["--traceback train", "train --traceback"])
def test_a_flag_shows_the_traceback(tmp_path, capsys, flags):
    assert main([*flags.split(), "-c", str(tmp_path / "gone.nntxt"), "-o", str(tmp_path)]) == 255
    assert capsys.readouterr().err.startswith("Traceback")


def test_an_interrupt_is_no_success(monkeypatch):
    def interrupt(arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(train, "run", interrupt)
    assert main(["train", "-c", "a", "-o", "b"]) == 130


@pytest.fixture
def unread():
    """A pipe whose reader has gone."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:  # closing fails if output is still waiting
        yield pipe


def test_a_closed_pipe_ends_a_command_in_silence(capsys, unread):
    with contextlib.redirect_stdout(unread):
        assert main(["version"]) == 141
    assert capsys.readouterr().err == ""


def test_windows_has_another_error_for_a_reader_that_has_gone(monkeypatch, capsys):
    def refuse(*arguments):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(train, "run", refuse)
    assert main(["train", "-c", "a", "-o", "b"]) == 255
    assert "Invalid argument" in capsys.readouterr().err
    with open(os.devnull, "w") as pipe, contextlib.redirect_stdout(pipe):
        pipe.flush = refuse
        monkeypatch.setattr("nevel.cli.app.escape_on_stdout", lambda: None)
        status = main(["version"])
        del pipe.flush
    assert (status, capsys.readouterr().err) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_results_that_cannot_be_written_are_a_failure(capsys):
    with open("/dev/full", "w") as full, contextlib.redirect_stdout(full):
        assert main(["version"]) == 255
    assert "No space left" in capsys.readouterr().err


def test_work_goes_on_when_nobody_reads_its_progress(monkeypatch, unread):
    def work(arguments):
        with display.progress_display("Training") as listener:
            for done in range(4):
                listener("", done, 4)

    monkeypatch.setattr(train, "run", work)
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)
    unread.reconfigure(line_buffering=True)
    with contextlib.redirect_stderr(unread):
        assert main(["train", "-c", "a", "-o", "b"]) == 0


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_a_bar(monkeypatch, capsys, is_terminal):
    for name in ["FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)
    handlers = list(logger.handlers)
    with display.progress_display("Training", "steps") as listener:
        listener("", 1, 8)
        time.sleep(0.05)  # Windows' clock ticks 64 times a second
        listener("[cost]", 2, 8)
    shown = capsys.readouterr().err
    assert "25%" in shown
    assert "[cost]" in shown
    assert "steps/s" in shown
    assert ("\x1b" in shown) == is_terminal
    assert logger.handlers == handlers
