"""Small stand-ins for the reader's own files and variables, which examples take as given."""

import importlib
import os
import shutil
import sys
import wave
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, save_model
from PIL import Image

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
from nevel.cli import main
from nevel.formats.model import read_model, write_model
from nevel.measure import LatencyTable, PlanEstimator
from nnabla.monitor import Monitor, MonitorSeries
from nnabla.utils.data_iterator import data_iterator_simple
from tests.manual import running
from tests.models.sdcproj.drawing import project_text
from tests.models.zoo import standins

NETWORK = """
    Input Input Size=1,8,8; Conv Convolution OutMaps=2 KernelShape=3,3 < Input
    Pool5 MaxPooling < Conv; Out Affine OutShape=1 < Pool5; Sigmoid Sigmoid < Out
    Loss BinaryCrossEntropy < Sigmoid
"""

COPIES = {
    "train.csv": ["test.csv", "data/train.csv", "data/validation.csv"],
    "images/0.png": ["picture.png", "001.png"],
    "weights.h5": ["init.h5", "ours.h5", "theirs.h5"],
    "results.nnp": [
        "result.nnp",
        "build/demo/results/results.nnp",
        "model.nnp",
        "before.nnp",
        "digits.files/20210411_024554/results.nnp",
    ],
}


def make_files():
    """In the working folder."""
    _pictures()
    rows = "".join(f"{Path.cwd()}/images/{i}.png,{i % 2}\n" for i in range(32))
    Path("train.csv").write_text(f"x:image,y:label\n{rows}")
    _models()
    for source, copies in COPIES.items():
        for copy in copies:
            shutil.copy(source, _made_room(copy))
    with wave.open("word.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(160))
    for folder in "first", "second":
        series = MonitorSeries("Loss", Monitor(folder), interval=1, verbose=False)
        for i in range(3):
            series.add(i, 1 / (i + 1))


def _made_room(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def _pictures():
    rng = np.random.default_rng(0)

    def write(name, *shape):
        Image.fromarray(rng.integers(0, 256, shape, np.uint8)).save(_made_room(name))

    write("cat.jpg", 24, 32, 3)
    for i in range(32):
        write(f"images/{i}.png", 8, 8)
    for i in range(6):
        write(f"photos/{'ab'[i % 2]}/{i}.jpg", 24, 32, 3)
        write(f"scenes/{i}.jpg", 24, 32, 3)
        Path(f"scenes/{i}.txt").write_text(f"{i} 0.5 0.5 0.{i + 1} 0.{7 - i}\n")


def _models():
    text = project_text(NETWORK, monitor="MainValidation", executor="MainRuntime")
    second = "[Dataset_1]\nName=Validation\nURI=validation.csv\nNumData=32\n"
    Path("digits.sdcproj").write_text(text.replace("]\nNum=1", "]\nNum=2") + second)
    model = read_model(_nevel("convert digits.sdcproj net.nntxt"))
    for dataset in model.proto.dataset:
        dataset.uri = "train.csv"
    write_model("net.nntxt", model)
    _nevel("train -c net.nntxt -o . --epochs 1 --no-pictures")
    for leftover in [*Path().glob("results_*"), *Path().glob("*.yml")]:
        leftover.unlink()
    _nevel("convert results.nnp weights.h5")

    model = read_model("results.nnp")
    model.proto.training_config.max_epoch += 1
    model.parameters["Out/affine/b"].array[...] += 0.25
    write_model("after.nnp", model)

    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "sequence_length"])
        for name in "xy"
    )
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "encoder", [x], [y])
    save_model(helper.make_model(graph), "encoder.onnx")
    np.save("samples.npy", np.ones((2, 5)))


def _nevel(command):
    """Gives the last word."""
    assert main(["--quiet", *command.split()]) == 0
    return command.split()[-1]


def _classify(x, training):
    h = PF.batch_normalization(PF.convolution(x, 2, (3, 3)), batch_stat=training)
    return PF.affine(F.relu(h), 2)


def _classifier():
    x, label = nn.Variable((4, 1, 8, 8)), nn.Variable((4, 1))
    y = _classify(x, training=True)
    loss = F.mean(F.softmax_cross_entropy(y, label))
    solver = S.Adam()
    solver.set_parameters(nn.get_parameters())
    images = np.random.default_rng(0).random((8, 1, 8, 8))
    batches = data_iterator_simple(lambda i: (images[i], [i % 2]), len(images), 4)
    x.d, label.d = batches.next()
    return {"x": x, "label": label, "y": y, "loss": loss, "solver": solver, "batches": batches}


def _inside(*modules):
    """The names in view of code that is added to these modules."""
    views = (vars(importlib.import_module(module)) for module in modules)
    return {name: thing for view in views for name, thing in view.items() if "__" not in name}


def _for_rewriting():
    x = nn.Variable((4, 1, 8, 8))
    return _classifier() | {"validation_x": x, "validation_y": _classify(x, training=False)}


def _for_measuring():
    names = _classifier()
    for name in "monday.json", "tuesday.json":
        PlanEstimator(n_run=1, n_warmup=0, table=(table := LatencyTable())).predict(names["y"])
        table.save(name)
    return names


def _for_imagenet():
    shutil.copytree("photos", "train")
    shutil.move("train", "photos")
    flags = "--data-train train.rec --image-shape 3,8,8 --num-examples 2 --batch-size 2"
    sys.argv = ["train.py", *flags.split()]
    return {}


def _for_models():
    os.environ |= dict.fromkeys(["HOME", "USERPROFILE"], os.getcwd())
    os.environ["NNABLA_MODELS_URL_BASE"] = "http://127.0.0.1:9"
    home = Path("nnabla_data/nnp_models")
    standins.install(home, "ResNet50")
    standins.install_yolo(home)
    standins.install_deeplab(home)
    for name, count in ("imagenet/category_names.txt", 1000), ("object_detection/voc.names", 20):
        (home / name).write_text("".join(f"class {i}\n" for i in range(count)))
    return {}


def _for_kernels():
    engine = "graphs", "native.builder", "native.kernel", "rules.pooling"
    return _inside(*(f"nevel.engine.{name}" for name in engine))


_SPECIAL = {
    "extending.md": lambda: _inside(
        "nevel.ops.activations", "nevel.nn.solvers.descent", "tests.ops.rows_math"
    ),
    "graphs.md": dict,
    "imagenet.md": _for_imagenet,
    "kernels.md": _for_kernels,
    "measuring.md": _for_measuring,
    "models.md": _for_models,
    "parameters.md": dict,
    "rewriting.md": _for_rewriting,
}


def set_stage(page_name):
    """Within the page's interpreter."""
    running.names |= {"np": np, "nn": nn, "F": F, "PF": PF, "S": S}
    running.names |= _SPECIAL.get(page_name, _classifier)()
