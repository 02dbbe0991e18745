"""Kills, signals and full disks, and going on afterwards."""

import collections
import contextlib
import errno
import itertools
import json
import os
import signal
import sys
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml

from nevel.cli import main
from nevel.formats.model import read_model, write_model
from nevel.project import Project, results, train
from nevel.project.folder import RunFolder
from tests.project.conftest import descend

ADAM = '"Adam" adam_param { alpha: 0.05 beta1: 0.9 beta2: 0.999 eps: 1e-8 }'
DROPOUTS = """
    variable { name: "thin" type: "Buffer" shape { dim: -1 dim: 1 } }
    variable { name: "thinner" type: "Buffer" shape { dim: -1 dim: 1 } }
    function { name: "a" type: "Dropout" input: "line" output: "thin"
      dropout_param { p: 0.2 seed: -1 } }
    function { name: "b" type: "Dropout" input: "thin" output: "thinner"
      dropout_param { p: 0.2 seed: 7 } }
    function { name: "fit" type: "Add2" input: "thinner" """


@pytest.fixture
def restless(shop):
    """A project with all that a resume could lose: it shuffles, drops out, draws and sums up."""
    optimizer = shop.optimizer(more="update_interval: 2", multiplier=0.7).replace(
        '"Sgd" sgd_param { lr: 0.1 }', ADAM
    )
    config = "save_best: true monitor_interval: 2"
    text = shop.project(optimizer, shop.monitor(), epochs=6, length=3, config=config)
    text = text.replace('function { name: "fit" type: "Add2" input: "line"', DROPOUTS)
    text = text.replace('"Constant" multiplier: 0', '"Normal" multiplier: 0.1')
    Path("net.nntxt").write_text(text.replace('"train.csv"', '"train.csv" shuffle: true'))


def command(outdir, *flags):
    return main(["train", "-c", "net.nntxt", "-o", outdir, "--no-pictures", "--quiet", *flags])


def contents(outdir):
    return {path.name: path.read_bytes() for path in Path(outdir).iterdir() if path.is_file()}


@contextlib.contextmanager
def at_each_point(action):
    """Call `action` as the training loop enters a function, and around each write of a file."""

    def watch(frame, event, called):
        name = frame.f_code.co_filename
        if (event == "call" and name.endswith(("trainer.py", "optimizer.py", "monitor.py"))) or (
            event == "c_call" and name.endswith(("atomic.py", "results.py"))
        ):
            action()

    def clear(*arguments):  # the last thing before the loop, and watching slows all down
        sys.setprofile(watch)
        real(*arguments)

    real = RunFolder.clear
    try:
        with mock.patch.object(RunFolder, "clear", clear):
            yield
    finally:
        sys.setprofile(None)


def stopped(outdir, point, kind):
    """Train in a fork of this process, which gets a signal at that point. Returns its status."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        points = itertools.count()
        with at_each_point(lambda: next(points) == point and os.kill(os.getpid(), kind)):
            os._exit(command(outdir))
    finally:
        os._exit(1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_run_killed_at_20_seeded_points_resumes_to_the_same_bits(restless, monkeypatch):
    monkeypatch.setattr(results, "_CHECKPOINT_EPOCHS", 2)
    points = itertools.count()
    with at_each_point(points.__next__):
        assert command("unbroken") == 0
    expected, resumed_from = contents("unbroken"), collections.Counter()
    kinds = itertools.cycle([signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT])
    chosen = np.random.RandomState(0).choice(int(next(points) * 0.85), 20, replace=False)
    for point, kind in zip(chosen, kinds, strict=False):
        outdir = f"out{point}"
        assert stopped(outdir, point, kind) in (-kind, 128 + kind)
        resumed_from.update(RunFolder(Path(outdir)).checkpoints().keys())
        assert command(outdir, "-r") == 0
        assert contents(outdir) == expected, f"{kind.name} at point {point}"
    assert len(resumed_from) > 3


def interrupted(outdir, iteration, kind=signal.SIGINT, **options):
    def listener(status, done, total):
        if done == iteration:
            signal.raise_signal(kind)

    with pytest.raises(KeyboardInterrupt, match=f"{kind.name} after iteration {iteration} "):
        train(Project.load(Path("net.nntxt")), Path(outdir), listener, draw=False, **options)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"])
def test_a_signal_writes_a_checkpoint_of_that_very_iteration(shop, name):
    kind = getattr(signal, name, None)
    if kind is None or signal.getsignal(kind) is signal.SIG_IGN:
        pytest.skip(f"this process gets no {name}")
    Path("net.nntxt").write_text(shop.project(shop.optimizer()))
    former = signal.getsignal(kind)
    interrupted("out", 5, kind)
    assert shop.weight("results_current_1.nnp") == pytest.approx(descend(shop, [0.1] * 5)[1])
    assert json.loads(Path("out/status.json").read_text())["state"] == "interrupted"
    assert signal.getsignal(kind) == former


def test_a_function_that_counts_its_runs_resumes_too(shop):
    inq = """
      variable { name: "fixed" type: "Parameter" shape { dim: 1 dim: 1 } }
      function { name: "line" type: "INQAffine" input: "x" input: "w" input: "fixed" output: "line"
        inq_affine_param { base_axis: 1 num_bits: 4 inq_iterations: 3
          selection_algorithm: "largest_abs" seed: -1 } }"""
    text = shop.project(shop.optimizer(more='parameter_variable { variable_name: "fixed" }'))
    first, last = text.index("function {"), text.index('function { name: "fit"')
    Path("net.nntxt").write_text(text[:first] + inq + text[last:])
    assert command("unbroken") == 0
    interrupted("out", 2)
    interrupted("out", 5, resume=True)
    assert command("out", "-r") == 0
    assert contents("out") == contents("unbroken")


def test_a_long_epoch_is_saved_as_it_goes(shop, monkeypatch):
    monkeypatch.setattr(results, "_CHECKPOINT_SECONDS", -1)
    shop.dataset("train.csv", shop.X, [*shop.Y[:4], "nan", 0, 0])
    assert "is nan" in shop.error("train", shop.project(shop.optimizer()))
    assert shop.weight("results_current_0.nnp") == pytest.approx(descend(shop, [0.1] * 2)[1])


def test_a_full_disk_during_any_save_spares_the_older_file(shop, monkeypatch, capsys, caplog):
    text = shop.project(shop.optimizer(), shop.monitor(), epochs=1)
    Path("net.nntxt").write_text(text)
    arguments = ["train", "-c", "net.nntxt", "-o", "out", "-r", "--epochs"]
    assert main([*arguments, "1"]) == 0
    older, fsync = contents("out"), os.fsync
    del older["progress.txt"]
    saves = {"results_current_2.nnp": "results_current_1.nnp"} | {name: name for name in older}
    del saves["results_current_1.nnp"]
    assert len(saves) == 5
    for name, spared in saves.items():

        def fill(descriptor, name=name):
            if list(Path("out").glob(f".{name}.*")):
                os.ftruncate(descriptor, 10)
                raise OSError(errno.ENOSPC, "No space left on device")
            fsync(descriptor)

        for path in Path("out").iterdir():
            path.unlink()
        for each, data in older.items():
            Path("out", each).write_bytes(data)
        monkeypatch.setattr(os, "fsync", fill)
        if name in ("status.json", "monitoring_report.yml"):
            assert main([*arguments, "2"]) == 0
            assert f"{name} is not up to date: No space left on device." in caplog.text
        else:
            assert main([*arguments, "2"]) == 255
            assert capsys.readouterr().err.endswith(f"{name}: No space left on device.\n")
        assert contents("out")[spared] == older[spared]
        assert not list(Path("out").glob(".*"))


@pytest.fixture
def best_at_2(shop):
    """A project whose second epoch is the best, and its weights by epoch."""
    weights = [descend(shop, [0.02] * 3 * epochs)[1] for epochs in range(6)]
    shop.dataset("valid.csv", shop.X, weights[2] * shop.X)
    parts = shop.optimizer(rate=0.02), shop.monitor()
    return shop.project(*parts, epochs=3, config="save_best: true"), weights


def test_a_resume_knows_the_best_error(shop, best_at_2):
    text, weights = best_at_2
    shop.train(text)
    assert list(shop.train(text, "-r", "--epochs", "5")) == [0, 1, 2, 3, 4]
    assert shop.weight() == pytest.approx(weights[2])
    assert shop.weight("results_current_5.nnp") == pytest.approx(weights[5])


def test_a_best_model_newer_than_the_checkpoint_stays(shop, best_at_2):
    text, weights = best_at_2
    shop.train(text, "--epochs", "1")
    first = Path("out/results_current_1.nnp").read_bytes()
    shop.train(text, "-r")
    Path("out/results_current_3.nnp").unlink()  # as a kill would have left it
    Path("out/results_current_1.nnp").write_bytes(first)
    shop.train(text, "-r", "--rate", "0.001")
    assert shop.weight() == pytest.approx(weights[2])


@pytest.mark.parametrize("flags", [[], ["--report-rate"]])
def test_a_checkpoint_without_our_members_takes_its_best_error_from_the_report(
    shop, best_at_2, caplog, flags
):
    text, weights = best_at_2
    shop.train(text, *flags)
    for path in Path("out").glob("*.nnp"):
        model = read_model(path)
        model.attachments = {}
        write_model(path, model)
    assert list(shop.train(text, "-r", "--epochs", "4")) == [0, 1, 2, 3]
    assert shop.weight() == pytest.approx(weights[2])
    assert "holds no training state" in caplog.text


def test_nothing_to_resume_and_changed_settings_give_warnings(shop, caplog):
    text = shop.project(shop.optimizer())
    shop.train(text, "-r")
    assert "holds no checkpoint" in caplog.text
    shop.train(text, "-r", "--epochs", "3")
    assert "other settings" not in caplog.text
    assert "has changed" not in caplog.text and "already" not in caplog.text
    shop.dataset("train.csv", shop.X, -shop.Y)
    shop.train(text, "-r", "--rate", "0.2", "--seed", "1", "--monitor-interval", "2")
    assert "other settings: optimizer, monitor_interval, seed." in caplog.text
    assert "train.csv has changed since the checkpoint" in caplog.text
    assert "has finished 3 epochs already" in caplog.text


def test_a_resume_keeps_the_seed(restless):
    assert command("unbroken", "--seed", "5", "--epochs", "2") == 0
    assert command("out", "--seed", "5", "--epochs", "1") == 0
    assert command("out", "-r", "--epochs", "2") == 0
    last = "results_current_2.nnp"
    assert contents("out")[last] == contents("unbroken")[last]


def test_a_checkpoint_goes_on_alone_in_another_folder(shop, caplog):
    text = shop.project(shop.optimizer(), shop.monitor(), epochs=5, length=1)
    assert shop.run("train", text, "-o", "old") == 0
    os.renames("old/results_current_5.nnp", "out/results_current_5.nnp")
    assert list(shop.train(text, "-r", "--epochs", "6")) == [0, 1, 2, 3, 4, 5]
    assert shop.weight("results_current_6.nnp") == pytest.approx(descend(shop, [0.1] * 6)[1])
    assert "the model of epoch 5, is missing" in caplog.text
    assert "The only model is the last one" in caplog.text


@pytest.mark.parametrize(
    ("flags", "old", "new", "message"),
    [
        ("--maximize", "", "", "with --best-by valid_error --maximize"),
        ("--patience 9", "", "", "now save_best is off"),
        ("", '"w"', '"v"', "results_current_1.nnp holds none of the parameters of net.nntxt"),
        ("", "dim: 1 dim: 1", "dim: 1 dim: 2", "results_current_1.nnp does not fit net.nntxt"),
    ],
)
def test_a_resume_as_another_project_is_refused(shop, flags, old, new, message):
    text = shop.project(shop.optimizer(), shop.monitor(), epochs=1, length=1)
    shop.train(text, *flags.split())
    before = contents("out")
    assert message in shop.error("train", text.replace(old, new), "-r", "--epochs", "2")
    assert contents("out") == before


@pytest.mark.parametrize(
    ("state", "flags", "message"),
    [
        (
            b'{"version": 2}',
            [],
            "results_current_2.nnp: its training state has the format version 2",
        ),
        (b'{"version": 1', [], "results_current_2.nnp: its training state is damaged"),
        (None, ["--iterations", "4"], "with 3 iterations in an epoch"),
        (None, ["-d", "short.csv"], "cannot resume in short.csv"),
    ],
)
def test_a_resume_that_cannot_be_exact_changes_nothing(shop, state, flags, message):
    text = shop.project(shop.optimizer())
    shop.train(text)
    shop.dataset("short.csv", [1], [3])
    if state:
        model = read_model("out/results_current_2.nnp")
        model.attachments["run.json"] = state
        write_model("out/results_current_2.nnp", model)
    before = contents("out")
    assert message in shop.error("train", text, "-r", *flags)
    assert contents("out") == before


def test_a_checkpoint_of_format_1_resumes(shop):
    """The state is spelled out, so that a change to the format fails here."""
    text = shop.project(shop.optimizer(), epochs=1)
    shop.train(text)
    path = Path("out/results_current_1.nnp")
    with zipfile.ZipFile(path) as archive:
        assert {"run.json.nevel", "run.hdf5.nevel"} < set(archive.namelist())
    model = read_model(path)
    model.attachments["run.json"] = b"""{
        "version": 1, "goal": {"monitor": "valid_error", "maximize": false, "patience": null},
        "seed": null, "epochs": 1, "iterations": 3, "cost": 0.0, "busy_iterations": 0,
        "history": [{"number": 1, "cost": 7.0, "scores": {}, "rates": {"Optimizer": 0.1}}],
        "best": null, "positions": {"Training": {"size": 7, "batch_size": 2, "batches": 3}}}"""
    write_model(path, model)
    assert shop.train(text, "-r", "--epochs", "2")[0] == {"cost": 7}
    assert shop.weight() == pytest.approx(descend(shop, [0.1] * 6)[1])


def test_two_runs_cannot_share_a_folder(shop):
    with RunFolder(Path("out")).claimed():
        assert "another run is writing" in shop.error("train", shop.project(shop.optimizer()))
    assert not os.listdir("out")


def test_a_lock_that_may_not_be_opened_is_left_alone(shop, monkeypatch):
    def refuse(lock, **options):
        raise PermissionError(errno.EACCES, "Permission denied", lock.lock_file)

    Path("out").mkdir()
    Path("out/.nevel.lock").touch()
    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    assert ".nevel.lock" in shop.error("train", shop.project(shop.optimizer()))
    assert os.listdir("out") == [".nevel.lock"]


def test_a_run_needs_no_locks_of_its_file_system(shop, no_locks):
    shop.train(shop.project(shop.optimizer()))
    assert Path("out/results.nnp").exists() and not list(Path("out").glob(".*"))


@pytest.mark.oracle
def test_nnabla_resumes_from_our_checkpoint(shop, oracle):
    optimizer = shop.optimizer().replace('"Sgd" sgd_param { lr: 0.1 }', ADAM)
    text = shop.project(optimizer, epochs=3, length=7)
    expected = shop.train(text)
    shop.train(text, "--epochs", "2")
    model = read_model("out/results_current_2.nnp")
    model.proto.training_config.max_epoch = 3
    write_model("out/results_current_2.nnp", model)
    oracle(
        "import sys; from nnabla.utils.cli import cli;"
        "sys.argv[1:] = 'train -c net.nntxt -o out -r'.split(); cli.main()"
    )
    report = yaml.safe_load(Path("out/monitoring_report.yml").read_text())
    assert report[2] == pytest.approx(expected[2], rel=1e-4)
