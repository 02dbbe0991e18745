"""`forward` and `infer` on a .tflite file, which take the data of the model that it came from."""

import json

import numpy as np
import pytest
from PIL import Image

import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.convert.tflite.graph import Graph, Tensor
from nevel.convert.tflite.writing import encode
from tests.convert.models import nevel, noise, run, saved
from tests.convert.tflite.running import by_layout, on_litert

pytestmark = pytest.mark.usefixtures("in_folder")


@pytest.fixture
def in_folder(tmp_path, monkeypatch, use_tier):
    monkeypatch.chdir(tmp_path)
    use_tier("interpret")


def converted(folder, shape, *flags):
    """All its sizes are 3, so that no shape shows which axis holds the channels."""
    window = (1,) * (len(shape) - 1)
    model = saved(folder / "m.nnp", lambda x: PF.convolution(x, 3, window), (1, *shape))
    np.save("x.npy", x := noise(4, *shape))
    assert nevel("--quiet", "convert", *flags, model, "m.tflite") == 0
    return x


def inferred():
    assert nevel("infer", "-c", "m.tflite", "-o", "out", "--npy", "x.npy") == 0
    return np.load("out_y0.npy")


@pytest.mark.parametrize(
    ("shape", "flags"), [((3, 3, 3), ()), ((3, 3), ()), ((3, 3, 3), ("--channel-last",))]
)
def test_axes_are_those_of_the_network(shape, flags, tmp_path):
    x = converted(tmp_path, shape, *flags)
    np.testing.assert_allclose(inferred(), run("m.nnp", {"x0": x})["y0"], atol=1e-6)


@pytest.mark.parametrize("beside", [None, '{"labels": []}'])
def test_without_a_layout_four_axes_are_an_image(beside, tmp_path):
    x = converted(tmp_path, (3, 3, 3))
    (tmp_path / "m.json").unlink()
    if beside:
        (tmp_path / "m.json").write_text(beside)
    np.testing.assert_allclose(inferred(), run("m.nnp", {"x0": x})["y0"], atol=1e-6)


def test_int8_takes_and_gives_real_numbers(tmp_path):
    x = converted(tmp_path, (3, 3, 3), "--quantization", "--dataset", "x.npy")
    expected = [by_layout(on_litert, tmp_path / "m.tflite", {"x0": row[None]}) for row in x]
    step = json.loads((tmp_path / "m.json").read_text())["outputs"]["y0"]["scale"]
    np.testing.assert_allclose(inferred(), [each["y0"][0] for each in expected], atol=step * 1.01)


@pytest.mark.parametrize(
    "inputs", [{}, [], {"x0": {"transpose": True}}, {"x0": {"transpose": True, "base_axis": 4}}]
)
def test_the_layout_of_another_model_is_refused(inputs, tmp_path, capsys):
    converted(tmp_path, (3, 3, 3))
    layout = {"inputs": inputs, "outputs": {"y0": {"transpose": False}}}
    (tmp_path / "m.json").write_text(json.dumps(layout))
    assert nevel("infer", "-c", "m.tflite", "x.npy") == 255
    assert "m.json does not describe" in capsys.readouterr().err


def test_forward_scores_colour_pictures(tmp_path, capsys):
    saved(tmp_path / "m.nnp", lambda x: F.global_average_pooling(x).reshape((1, 3)), (1, 3, 3, 3))
    assert nevel("--quiet", "convert", "m.nnp", "m.tflite") == 0
    for name, colour in ("r", "red"), ("g", "green"), ("b", "blue"):
        Image.new("RGB", (3, 3), colour).save(f"{name}.png")
    (tmp_path / "d.csv").write_text("x,y\nr.png,0\ng.png,1\nb.png,2\nb.png,1\n")
    flags = "-d", "d.csv", "-o", "out", "--json", "--no-pictures"
    assert nevel("forward", "-c", "m.tflite", *flags) == 0
    matrix = json.loads(capsys.readouterr().out)["labels"]["y"]["matrix"]
    assert matrix == [[1, 0, 0], [0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("forward -c m.xyz -d d.csv -o out", ".sdcproj, .onnx, .tflite, .nnb."),
        ("infer -c m.xyz x.npy", ".sdcproj, .onnx, .tflite, .nnb."),
        ("latency m.tflite -o out", ".sdcproj, .onnx."),
        ("profile -c m.nnb -o out", ".sdcproj, .onnx."),
    ],
)
def test_an_unknown_extension_gets_the_command_s_whole_list(command, ending, capsys):
    assert nevel(*command.split()) == 255
    assert ending in " ".join(capsys.readouterr().err.split())


def test_an_image_that_is_both_input_and_output_keeps_its_axes(tmp_path):
    image = Tensor((1, 3, 3, 3), name="image")
    (tmp_path / "m.tflite").write_bytes(encode(Graph([image], [image]), "m"))
    np.save("x.npy", x := noise(2, 3, 3, 3))
    assert nevel("infer", "-c", "m.tflite", "-o", "out", "--npy", "x.npy") == 0
    (written,) = tmp_path.glob("out_*.npy")
    np.testing.assert_array_equal(np.load(written), x)
