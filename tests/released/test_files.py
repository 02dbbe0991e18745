"""Files that each release has written open whole. `store.py` wrote them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nevel
import nnabla as nn
import nnabla.solvers as S
from nevel.base.errors import NevelError
from nevel.cli import main
from nevel.imagenet import RecordFile
from nevel.measure import LatencyGraphEstimator, LatencyTable
from nevel.training import load_checkpoint
from nnabla.utils.data_iterator import data_iterator_cache
from nnabla.utils.nnp_graph import NnpLoader
from tests.released import subjects
from tests.released.store import FILES


@pytest.fixture(params=sorted(path.name for path in FILES.iterdir()))
def expected(request, tmp_path, monkeypatch):
    """Works in a copy of a release's files, and gives what that release recorded."""
    monkeypatch.chdir(shutil.copytree(FILES / request.param, tmp_path / "moved"))
    with nn.parameter_scope("", {}):
        yield json.loads(Path("expected.json").read_text())


def assert_same_weights(found, recorded, atol=0):
    assert list(found) == list(recorded)
    for name, values in recorded.items():
        assert found[name].shape == np.shape(values)
        assert_allclose(found[name], values, rtol=0, atol=atol, err_msg=name)


def test_this_release_has_stored_its_files():
    assert (FILES / nevel.__version__).is_dir(), "run `python -m tests.released.store`"


@pytest.mark.parametrize(
    "file", ["model.nnp", "model_protobuf.nnp", "model.nntxt", "model.protobuf", "model.onnx"]
)
def test_models(expected, file):
    if file.endswith(".onnx"):
        assert main(["convert", file, "imported.nnp"]) == 0
        file = "imported.nnp"
    model = NnpLoader(file)
    (name,) = model.get_network_names()
    network = model.get_network(name, batch_size=1)
    (x,), (y,) = network.inputs.values(), network.outputs.values()
    x.d = subjects.SAMPLES[:1]
    y.forward()
    weights = {name: np.array(values) for name, values in expected["models"].items()}
    assert_allclose(y.d, subjects.classify_in_numpy(weights)[:1], atol=1e-5)


def test_every_model_predicts(expected):
    """Each release has stored the formats that it could write."""
    weights = {name: np.array(values) for name, values in expected["models"].items()}
    wanted = subjects.classify_in_numpy(weights)
    np.save("x.npy", subjects.SAMPLES)
    formats = ".nnp", ".nntxt", ".protobuf", ".onnx", ".tflite", ".nnb"
    files = [each for each in Path().glob("model*") if each.suffix in formats]
    assert len(files) >= 5
    for number, file in enumerate(files):
        assert main(["infer", "-c", str(file), "--npy", "-o", f"{number}/y", "x.npy"]) == 0
        (output,) = Path(str(number)).iterdir()
        assert_allclose(np.load(output), wanted, atol=1e-5, err_msg=file.name)


@pytest.mark.parametrize(
    "file", ["parameters.h5", "parameters.protobuf", "parameters_text", "model.nnp", "model.nntxt"]
)
def test_parameters(expected, file):
    if Path(file).is_dir():
        assert main(["encode_param", "-i", file, "-p", "encoded.h5"]) == 0
        file = "encoded.h5"
    nn.load_parameters(file)
    assert_same_weights(subjects.weights_now(), expected["models"])
    fixed = expected["models"].keys() - nn.get_parameters().keys()
    assert fixed == {"features/bn/mean", "features/bn/var"}


@pytest.mark.parametrize("suffix", [".h5", ".protobuf"])
def test_every_solver_goes_on(expected, suffix):
    for name, recorded in expected["solver_states"].items():
        solver = getattr(S, name)()
        weight = subjects.with_one_weight(solver)
        solver.load_states(f"solvers/{name}{suffix}")
        state = solver.get_states()["layer/w"]
        assert state.t == recorded["t"]
        assert {slot: each.d.tolist() for slot, each in state.pstate.items()} == recorded["slots"]
        weight.d = recorded["weight"]
        subjects.step(solver, weight, 3)
        assert_allclose(weight.d, recorded["next"], atol=1e-6, err_msg=name)


def test_a_script_resumes(expected):
    solver = S.Adam(0.05)
    subjects.descend(solver, 0)
    assert load_checkpoint("script/checkpoint_3.json", {"main": solver}) == 3
    subjects.descend(solver, 3)
    assert_same_weights(subjects.weights_now(), expected["script_checkpoint"], atol=1e-4)


RESUME = ["train", "-c", "project.nnp", "-o", "run", "--resume", "--no-pictures"]


def test_a_run_resumes_as_if_unbroken(expected, caplog):
    assert main(RESUME) == 0
    assert "after iteration 9" in caplog.text
    assert [each.message for each in caplog.records if each.levelname == "WARNING"] == []
    unbroken = expected["run_checkpoint"]
    assert_same_weights(subjects.weights_in("run/results_current_5.nnp"), unbroken["weights"], 1e-4)
    history = json.loads(Path("run/status.json").read_text())["history"]
    for found, recorded in zip(history, unbroken["history"], strict=True):
        assert {key: found[key] for key in recorded} == {
            key: pytest.approx(value, abs=1e-4) for key, value in recorded.items()
        }


@pytest.mark.parametrize("folder", ["npy.cache", "h5.cache"])
def test_caches(expected, folder):
    with data_iterator_cache(folder, subjects.ROWS, shuffle=False, normalize=False) as batches:
        assert (batches.size, tuple(batches.variables)) == (subjects.ROWS, ("x", "y"))
        pictures, labels = batches.next()
    assert_array_equal(pictures, subjects.PICTURES)
    assert_array_equal(labels, subjects.LABELS)
    Path("images/3.png").write_bytes(b"another size")
    with pytest.raises(ValueError, match=r"no longer matches .*3\.png"):
        data_iterator_cache(folder, 1, shuffle=False)


@pytest.mark.parametrize("left_out", [None, "version"])
def test_an_iterator_goes_on(expected, left_out):
    state = json.loads(Path("position.json").read_text())
    with subjects.shuffled_batches("data.csv") as batches:
        batches.set_state({key: state[key] for key in state if key != left_out})
        assert_allclose([batches.next()[0][:, 0, 0] for _ in range(4)], expected["position"])


@pytest.mark.parametrize("index", ["images.idx", None])
def test_records(expected, index):
    found = [(each.id, tuple(each.labels), each.image) for each in RecordFile("images.rec", index)]
    assert found == [
        (10 + row, (label, 0.5) if row % 2 else (label,), Path(f"images/{row}.png").read_bytes())
        for row, (label,) in enumerate(subjects.LABELS)
    ]


def test_a_latency_table_still_estimates(expected):
    table, recorded = LatencyTable.load("latency.json"), expected["latency_table"]
    assert str(table.machine) == recorded["machine"]
    estimate = LatencyGraphEstimator(table=table).predict(subjects.scores())
    assert estimate == pytest.approx(recorded["layers"])
    assert {key: table[key] for key in table.samples} == recorded["seconds"]


def newer(text, key="version"):
    return json.dumps(json.loads(text) | {key: 99})


def replace_member(file, name, change):
    with zipfile.ZipFile(file) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for each, data in (members | {name: change(members[name])}).items():
            archive.writestr(each, data)


@pytest.mark.parametrize(
    ("file", "member", "change"),
    [
        ("run/results_current_3.nnp", "run.json.nevel", newer),
        ("run/results.nnp", "epoch.json.nevel", newer),
        ("project.nnp", "nnp_version.txt", lambda text: "99"),
    ],
)
def test_a_newer_run_is_refused_and_left_alone(expected, capsys, file, member, change):
    replace_member(file, member, change)
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert main(RESUME) == 255
    message = capsys.readouterr().err.splitlines()[-1]
    assert Path(file).name in message and "version" in message and "99" in message
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_a_newer_table_or_position_is_refused(expected):
    table = Path("latency.json")
    table.write_text(newer(table.read_text(), "format_version"))
    with pytest.raises(NevelError, match=r"latency\.json.*version 99.*newer nevel"):
        LatencyTable.load(table)
    state = json.loads(newer(Path("position.json").read_text()))
    batches = subjects.shuffled_batches("data.csv")
    with batches, pytest.raises(NevelError, match=r"version 99.*newer nevel"):
        batches.set_state(state)
