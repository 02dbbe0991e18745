"""Writes one of each file that users keep into `files/<version>`, for later releases to open.

    python -m tests.released.store

Beside them, `expected.json` has what this release held in memory, and what it computed next.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import nevel
import nnabla as nn
import nnabla.functions as F
import nnabla.solvers as S
from nevel.cli import main
from nevel.imagenet import Record, write_records
from nevel.measure import LatencyGraphEstimator, LatencyTable, PlanEstimator
from nevel.nn.solvers import REGISTRY
from nevel.training import save_checkpoint
from nnabla.config import nnabla_config
from nnabla.utils.save import save
from tests.released import pickles, subjects

FILES = Path(__file__).with_name("files")


def command(line):
    assert main(["--quiet", *line.split()]) == 0


def dataset():
    Path("images").mkdir()
    for row, picture in enumerate(subjects.PICTURES):
        Image.fromarray(picture[0]).save(f"images/{row}.png")
    rows = (f"images/{row}.png,{label}\n" for row, (label,) in enumerate(subjects.LABELS))
    Path("data.csv").write_text("x:image,y:label\n" + "".join(rows))
    for kind in "npy", "h5":
        settings = {"cache_file_format": f".{kind}", "data_source_file_cache_size": "6"}
        with mock.patch.dict(nnabla_config["DATA_ITERATOR"], settings):
            command(f"conv_dataset data.csv {kind}.cache")
    records = (
        Record((float(label), 0.5)[: 1 + row % 2], Path(f"images/{row}.png").read_bytes(), 10 + row)
        for row, (label,) in enumerate(subjects.LABELS)
    )
    write_records("images.rec", records)


def position():
    with subjects.shuffled_batches("data.csv") as batches:
        for _ in range(4):
            batches.next()
        Path("position.json").write_text(json.dumps(batches.get_state()))
        return [batches.next()[0][:, 0, 0] for _ in range(4)]


def models():
    x = nn.Variable((subjects.BATCH, 1, 4, 4))
    y = subjects.classify(x)
    random = np.random.RandomState(2)
    for name, parameter in nn.get_parameters(grad_only=False).items():
        lowest = 0.5 if name.endswith("var") else -1
        parameter.d = random.uniform(lowest, 1, parameter.shape).astype(np.float32)
    network = {"name": "net", "batch_size": subjects.BATCH, "names": {"x": x}, "outputs": {"y": y}}
    contents = {"networks": [network], "executors": [{"name": "run", "network": "net"}]}
    for name in "model.nnp", "model.nntxt", "model.protobuf":
        save(name, contents, include_params=True)
    save("model_protobuf.nnp", contents, parameter_format=".protobuf")
    for name in "model.onnx", "model.tflite", "model.nnb":
        command(f"convert model.nnp {name}")
    for name in "parameters.h5", "parameters.protobuf":
        nn.save_parameters(name)
    command("decode_param -p parameters.h5 -o parameters_text")
    return subjects.weights_now()


def solver_states():
    Path("solvers").mkdir()
    found = {}
    for name in REGISTRY:
        solver = getattr(S, name)()
        weight = subjects.with_one_weight(solver)
        for number in range(3):
            subjects.step(solver, weight, number)
        for suffix in ".h5", ".protobuf":
            solver.save_states(f"solvers/{name}{suffix}")
        state = solver.get_states()["layer/w"]
        slots = {slot: each.d.copy() for slot, each in state.pstate.items()}
        found[name] = {"t": state.t, "slots": slots, "weight": weight.d.copy()}
        subjects.step(solver, weight, 3)
        found[name]["next"] = weight.d.copy()
    return found


def script_checkpoint():
    solver = S.Adam(0.05)
    subjects.descend(solver, 3)
    save_checkpoint("script", 3, {"main": solver})
    subjects.descend(solver, 3)
    return subjects.weights_now()


def run_checkpoint():
    """The checkpoint falls within a shuffled pass over the data, and between two updates."""
    x, y = nn.Variable((subjects.BATCH, 1, 4, 4)), nn.Variable((subjects.BATCH, 1))
    common = {"batch_size": subjects.BATCH, "names": {"x": x, "y": y}}
    feed = {"dataset": "data", "data_variables": {"x": "x", "y": "y"}}
    networks = {
        name: F.softmax_cross_entropy(subjects.classify(x, name == "train"), y)
        for name in ("train", "valid")
    }
    optimizer = {"solver": S.Adam(0.05), "update_interval": 2, "lr_decay": 0.9}
    data = {"uri": "data.csv", "batch_size": subjects.BATCH, "shuffle": True}
    contents = {
        "training_config": {"max_epoch": 5, "iter_per_epoch": 3, "save_best": True},
        "networks": [common | {"name": n, "outputs": {"loss": networks[n]}} for n in networks],
        "datasets": [data | {"name": "data", "variables": ["x", "y"]}],
        "optimizers": [feed | optimizer | {"name": "adam", "network": "train"}],
        "monitors": [feed | {"name": "valid_error", "network": "valid"}],
    }
    save("project.nnp", contents)
    command("train -c project.nnp -o run --epochs 3 --no-pictures")
    command("train -c project.nnp -o unbroken --no-pictures")
    found = {
        "weights": subjects.weights_in("unbroken/results_current_5.nnp"),
        "history": json.loads(Path("unbroken/status.json").read_text())["history"],
    }
    shutil.rmtree("unbroken")
    return found


def latency_table():
    table = LatencyTable()
    PlanEstimator(table=table, n_run=3).predict(subjects.scores())
    layers = LatencyGraphEstimator(table=table, n_run=3).predict(subjects.scores())
    table.save("latency.json")
    seconds = {key: table[key] for key in table.samples}
    return {"machine": str(table.machine), "seconds": seconds, "layers": layers}


def store(folder):
    if folder.exists():
        sys.exit(f"{folder} exists, and what a release has written stays as it is.")
    with tempfile.TemporaryDirectory() as draft:
        with contextlib.chdir(draft):
            dataset()
            jobs = position, models, solver_states, run_checkpoint, script_checkpoint, latency_table
            expected = {job.__name__: job() for job in jobs}
            Path("expected.json").write_text(json.dumps(expected, default=np.ndarray.tolist))
            pickles.write(".")
        shutil.copytree(draft, folder)


if __name__ == "__main__":
    store(FILES / nevel.__version__)
