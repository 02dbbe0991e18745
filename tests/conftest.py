import errno
import os
import subprocess
from pathlib import Path

import pytest

from nevel.base import fonts, lazy, settings
from nevel.engine import cache, eager, graphs, verifier
from nevel.engine.array import context, deferral, nvidia
from nevel.engine.native import target
from nevel.graph import schedule
from nevel.graph.stretches import families
from tests.holding import Holder
from tests.typefaces import write_font

SHARED = Path(__file__).resolve().parents[2] / "shared"

# An s3:// address in a test must find no credentials, and so fail before it reaches for a network.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for name in ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"]:
    os.environ[name] = os.devnull

# MLflow must neither report its use nor find the store of whoever runs the tests.
for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
    del os.environ[name]
os.environ["MLFLOW_DISABLE_TELEMETRY"] = os.environ["DO_NOT_TRACK"] = "true"

# Nor must ONNX Runtime, whose wheels send events to Microsoft unless this is set.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

graphs.watchers.append(verifier.verify)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda"):
            item.add_marker("torch")


def pytest_runtest_setup(item):
    if (posix := item.get_closest_marker("posix")) and os.name != "posix":
        pytest.skip(*posix.args)
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        pytest.skip("the sample models and projects are not in ../shared")
    if item.get_closest_marker("oracle") and not os.environ.get("NNABLA_PYTHON"):
        pytest.skip("NNABLA_PYTHON does not name a Python with nnabla 1.39.0")
    if item.get_closest_marker("torch") and not lazy.has_torch():
        pytest.skip("PyTorch is not installed: `python dev.py test-torch` installs it")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture
def shared():
    """The folder of sample models and projects. Mark the test `shared`."""
    return SHARED


@pytest.fixture
def oracle(tmp_path):
    """Runs Python source on the real nnabla, in `tmp_path`. Mark the test `oracle`."""

    def run(source):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        command = [os.environ["NNABLA_PYTHON"], "-c", source]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def use_tier(request, monkeypatch):
    """Chooses a tier for the rest of the test, and plans at once. `numpy` plans without kernels."""

    supported = target.is_supported

    def use(name):
        assert name != "torch" or request.node.get_closest_marker("torch"), "Mark it `torch`."
        monkeypatch.setattr(
            settings, "tier", settings.Tier[name.replace("numpy", "native").upper()]
        )
        monkeypatch.setattr(
            target, "is_supported", (lambda: False) if name == "numpy" else supported
        )
        monkeypatch.setattr(schedule, "INTERPRETED_RUNS", 0)
        monkeypatch.setattr(families, "INTERPRETED_PASSES", 0)
        monkeypatch.setattr(families, "PLANNING", 0)
        monkeypatch.setattr(families, "memory", type(families.memory)())
        monkeypatch.setattr(eager, "PRODUCT_RUNS", 0)
        monkeypatch.setattr(cache, "entries", type(cache.entries)())

    return use


@pytest.fixture(params=["interpret", "numpy", "native"])
def tier(request, use_tier):
    """Runs the test once in each tier."""
    use_tier(request.param)
    return request.param


@pytest.fixture
def no_gpu(monkeypatch):
    """Makes any machine one without an NVIDIA GPU, which has not yet been warned of."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setattr(nvidia, "device_count", lambda: 0)
    monkeypatch.setattr(settings, "require_gpu", False)
    caches = context._place, nvidia._warn_once, nvidia._sign_of_a_gpu
    for cached in caches:
        cached.cache_clear()
    yield
    for cached in caches:
        cached.cache_clear()


@pytest.fixture(autouse=True)
def no_stand_in(monkeypatch):
    """A request for a GPU must not change what views do in the tests that follow."""
    monkeypatch.setattr(settings, "cpu_stands_in", False)


@pytest.fixture(autouse=True)
def nothing_deferred():
    """What a test's dynamic graphs have put off must not run, or be planned, in the next test."""
    deferral.run_all()


@pytest.fixture
def holder(monkeypatch):
    """Another program, which holds files open as it can on Windows."""
    yield (program := Holder(monkeypatch))
    program.let_go()


@pytest.fixture
def no_locks(monkeypatch):
    """A file system that has no locks to give, as some on a network."""

    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    call = "fcntl.flock" if os.name == "posix" else "filelock.WindowsFileLock._acquire"
    monkeypatch.setattr(call, refuse)


@pytest.fixture
def install_font(tmp_path_factory, monkeypatch):
    """Takes all fonts off the machine, and installs one for each call."""
    folder = tmp_path_factory.mktemp("fonts")
    monkeypatch.setattr(fonts, "folders", lambda: [folder])

    def install(name, characters):
        family = f"{Path(name).stem}{folder.name}"  # matplotlib remembers those of other tests
        write_font(folder / name, family, characters)
        fonts._best.cache_clear()
        return family

    fonts._best.cache_clear()
    yield install
    fonts._best.cache_clear()
