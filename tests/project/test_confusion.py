import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nevel.cli import main
from tests.project.conftest import mirror


def write(outputs, labels, heading="out"):
    names = ",".join(f"x__{i}" for i in range(len(outputs[0])))
    rows = [",".join(map(str, [*row, label])) for row, label in zip(outputs, labels, strict=True)]
    Path("d.csv").write_text("\n".join([f"{names},{heading}", *rows]))


@pytest.fixture
def scores(shop, capsys):
    def run(outputs, labels, heading="out"):
        write(outputs, labels, heading)
        assert shop.run("forward", mirror([len(outputs[0])]), "-d", "d.csv", "--json") == 0
        return json.loads(capsys.readouterr().out)["labels"]

    return run


@pytest.mark.parametrize("classes", [2, 5])
def test_the_matrix_counts_each_labelled_row_once(scores, classes):
    rng = np.random.RandomState(classes)
    outputs, labels = rng.randn(31, classes), rng.randint(-1, classes, 31)
    expected = np.zeros((classes, classes), int)
    for row, label in zip(outputs, labels, strict=True):
        expected[label, row.argmax()] += label >= 0
    found = scores(outputs, labels, "y:label")["y"]
    assert found["matrix"] == expected.tolist()
    assert found["accuracy"] == pytest.approx(expected.trace() / expected.sum())


def test_a_lone_value_is_a_chance_and_nan_is_wrong(scores):
    found = scores([[0.1], [0.9], [0.6], ["nan"]], [0, 1, 0, 0])["out"]
    assert (found["matrix"], found["accuracy"]) == ([[1, 1], [0, 1]], 0.5)


@pytest.mark.parametrize(
    ("outputs", "labels"),
    [([[0.1], [0.9]], [0.5, 1]), ([[0.1], [1.9]], [0, 1]), ([[0.1], [0.9]], [0, 7])],
)
def test_a_regression_has_no_accuracy(scores, outputs, labels):
    assert scores(outputs, labels) == {}


def test_a_label_beyond_the_classes_gives_a_warning(scores, caplog):
    assert scores([[0, 1], [1, 0]], [1, 2]) == {}
    assert "d.csv, row 3 has the label 2" in caplog.text


def test_people_get_a_table_and_a_picture(shop, capsys):
    pytest.importorskip("matplotlib")
    write([[1, 0], [0, 1], [0, 1]], [0, 1, 0], r"y:kind;[red]cat;$\dog$")
    Path("net.nntxt").write_text(mirror([2]))
    assert main(["forward", "-c", "net.nntxt", "-d", "d.csv", "-o", "out"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["[red]cat", "1", "1"] in lines
    assert lines[-1][-4:] == ["66.67%", "(2", "of", "3)"]
    assert shop.table("out/confusion_matrix_y.csv")[1] == ["y:kind=0", "1", "1", "0.5"]
    assert Image.open("out/confusion_matrix_y.png").format == "PNG"
