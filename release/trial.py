"""Train and run a model with an installed nevel, from Python and by its commands.

check_installs.py runs this in an empty folder. The last line says what it ran on. With `--torch`,
the commands run a second time, on PyTorch.
"""

import csv
import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata, resources, util
from pathlib import Path

import numpy as np
from PIL import Image

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
from nevel.graph import plan_of
from nnabla.utils.data_iterator import data_iterator_csv_dataset
from nnabla.utils.save import save

ROWS, BATCH = 64, 16


def check_surroundings() -> None:
    assert Path(nn.__file__).is_relative_to(sys.prefix), nn.__file__
    assert not any(map(shutil.which, ["cc", "c++", "gcc", "clang", "as", "ld"]))
    assert Path.home().is_dir() and not os.access(Path.home(), os.W_OK)
    for package in "nevel", "nnabla", "nnabla_ext":
        assert (resources.files(package) / "py.typed").is_file()


def write_dataset() -> None:
    """Noisy pictures of a bar, which lies or stands."""
    random, lines = np.random.RandomState(0), ["x:image,y:label"]
    for row in range(ROWS):
        picture = random.randint(0, 100, (8, 8)).astype(np.uint8)
        (picture.T if row % 2 else picture)[random.randint(8)] = 255
        Image.fromarray(picture).save(f"{row}.png")
        lines.append(f"{row}.png,{row % 2}")
    Path("bars.csv").write_text("\n".join(lines))


def classify(x: nn.Variable) -> nn.Variable:
    features = F.relu(PF.convolution(x, 16, (3, 3), pad=(1, 1), name="features"))
    return PF.affine(F.max_pooling(features, (4, 4)), 2, name="scores")


def write_project(x: nn.Variable, y: nn.Variable, loss: nn.Variable) -> None:
    network = {"batch_size": BATCH, "names": {"x": x, "y": y}}
    optimizer = {"name": "adam", "network": "train", "dataset": "bars", "solver": S.Adam(0.02)}
    contents = {
        "training_config": {"max_epoch": 10, "iter_per_epoch": 8},
        "networks": [
            network | {"name": "train", "outputs": {"loss": loss}},
            network | {"name": "run", "outputs": {"chance": F.softmax(classify(x))}},
        ],
        "datasets": [{"name": "bars", "uri": "bars.csv", "variables": ["x", "y"]}],
        "optimizers": [optimizer | {"data_variables": {"x": "x", "y": "y"}}],
        "executors": [{"name": "run", "network": "run"}],
    }
    save("project.nnp", contents)


def train_in_python(x: nn.Variable, y: nn.Variable, loss: nn.Variable) -> None:
    solver = S.Adam(0.02)
    solver.set_parameters(nn.get_parameters())
    with data_iterator_csv_dataset("bars.csv", BATCH, shuffle=True) as batches:
        for _ in range(80):
            x.d, y.d = batches.next()
            loss.forward(clear_no_need_grad=True)
            solver.zero_grad()
            loss.backward(clear_buffer=True)
            solver.update()
    assert loss.d < 0.05, loss.d
    assert not (foreign := list(plan_of(loss).program.foreign_steps())), foreign


def command(line: str) -> str:
    return subprocess.check_output(line.split(), text=True)


def train_by_commands() -> None:
    command("nevel train -c project.nnp -o out")
    command("nevel convert out/results.nnp model.onnx")
    command("nevel convert model.onnx back.nnp")
    for model in "out/results.nnp", "back.nnp":
        command(f"nnabla_cli forward -c {model} -d bars.csv -o runs")
        with open("runs/output_result.csv", newline="") as file:
            _, *rows = csv.reader(file)
        assert len(rows) == ROWS and all(float(row[2 + int(row[1])]) > 0.5 for row in rows), rows
    command("nevel convert -b 1 -O CSRC out/results.nnp source")
    command("nevel report out")


def main() -> None:
    check_surroundings()
    write_dataset()
    x, y = nn.Variable((BATCH, 1, 8, 8)), nn.Variable((BATCH, 1))
    loss = F.mean(F.softmax_cross_entropy(classify(x), y))
    write_project(x, y, loss)
    train_in_python(x, y, loss)
    train_by_commands()
    subprocess.run(["nevel", "doctor"], check=True)
    libraries = ["numpy"]
    if "--torch" in sys.argv:
        os.environ["NEVEL_ENGINE"] = "torch"
        train_by_commands()
        libraries.append("torch")
    else:
        assert not util.find_spec("torch"), "A plain install has brought PyTorch."
    versions = (f"{name} {metadata.version(name)}" for name in libraries)
    print(f"Python {platform.python_version()}", *versions, sep=", ")


main()
