import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nevel.formats.model import Model, write_model
from nevel.formats.parameters import SavedParameter
from nnabla.utils.create_cache import CreateCache
from tests.project.conftest import mirror

DATA = ["-d", "valid.csv"]


@pytest.fixture
def line(shop):
    """The text of a model that doubles `x`."""
    return shop.project(
        f"""
        parameter {{ variable_name: "w" shape {{ dim: 1 dim: 1 }} data: 2 }}
        executor {{
          name: "Executor" network_name: "Main" {shop.FEED}
          output_variable {{ variable_name: "fit" data_name: "y'" }}
        }}"""
    )


@pytest.mark.parametrize("batch_size", ["-1", "1", "3", "50"])
def test_any_batch_size_gives_each_row_once(shop, line, batch_size):
    assert shop.run("forward", line, *DATA, "-b", batch_size) == 0
    header, *rows = shop.table()
    assert header == ["x", "y", "y'"]
    np.testing.assert_array_equal(np.array(rows, float).T, [shop.X, shop.Y, 2 * shop.X])


def test_given_weights_replace_the_models(shop, line):
    write_model("w.h5", Model(parameters={"w": SavedParameter(np.float32([[5]]), True)}))
    assert shop.run("forward", line, *DATA, "-p", "w.h5", "-f", "five.csv") == 0
    assert [float(row[2]) for row in shop.table("out/five.csv")[1:]] == list(5 * shop.X)


def test_missing_weights_are_an_error(shop, line):
    bare = "\n".join(part for part in line.splitlines() if " parameter {" not in part)
    assert "no weights for 'w'" in shop.error("forward", bare, *DATA)
    assert not Path("out").exists()


def test_copied_cells_stay_what_they_were(shop, line):
    Path("d.csv").write_text('#note;x\n"a, ""猫""";-1,5\n=1+2;2\n;3\n', encoding="cp932")
    assert shop.run("forward", line, "-d", "d.csv") == 0
    expected = [['a, "猫"', "-1.5", "-3.0"], ["'=1+2", "2", "4.0"], ["", "3", "6.0"]]
    assert shop.table()[1:] == expected


@pytest.mark.parametrize("has_copy", [True, False])
def test_a_cache_gives_its_rows_in_its_own_order(shop, line, has_copy):
    CreateCache("valid.csv", shuffle=True).create("valid.cache")
    rows = np.loadtxt("valid.cache/order.csv", int, delimiter=",")[:, 1]
    copied = [shop.X[rows], shop.Y[rows]] if has_copy else [range(7)]
    if not has_copy:
        os.unlink("valid.cache/original.csv")
    assert shop.run("forward", line, "-d", "valid.cache/") == 0
    np.testing.assert_array_equal(np.array(shop.table()[1:], float).T, [*copied, 2 * shop.X[rows]])


def test_the_dataset_is_not_overwritten(shop, line):
    assert "replace the dataset" in shop.error("forward", line, *DATA, "-f", "../valid.csv")


def test_a_missing_file_leaves_the_older_table(shop):
    np.save("a.npy", np.ones(2))
    Path("d.csv").write_text("x\na.npy\n")
    assert shop.run("forward", mirror([2]), "-d", "d.csv", "--replace_path") == 0
    Path("d.csv").write_text("x\na.npy\na.npy\ngone.npy\n")
    assert "d.csv, row 4, column 1: gone.npy" in shop.error("forward", mirror([2]), "-d", "d.csv")
    assert shop.table() == [["x", "out__0", "out__1"], [os.path.abspath("a.npy"), "1.0", "1.0"]]
    assert os.listdir("out") == ["output_result.csv"]


@pytest.mark.parametrize(
    ("shape", "names"),
    [
        ((2, 3), ["2.csv"]),
        ((1, 2, 3), ["2.png"]),
        ((3, 2, 4), ["2.png"]),
        ((2, 2, 3), ["0_2.png", "1_2.png"]),
    ],
)
def test_matrices_and_images_go_to_files(shop, shape, names):
    values = np.random.RandomState(0).uniform(-0.2, 1.2, shape).astype(np.float32)
    np.save("a.npy", values)
    Path("d.csv").write_text("x\n" + "a.npy\n" * 3)
    assert shop.run("forward", mirror(shape), "-d", "d.csv", "--result_outdir", "sub") == 0
    cells = shop.table()[3][1:]
    assert cells == [f"./sub/0_0000/{name}" for name in names]
    assert len(os.listdir("out/sub/0_0000")) == 3 * len(names)
    if len(shape) == 2:
        np.testing.assert_array_equal(np.loadtxt("out/" + cells[0], "f4", delimiter=","), values)
    else:
        pixels = np.dstack([Image.open("out/" + cell) for cell in cells]).transpose(2, 0, 1)
        np.testing.assert_array_equal(pixels, np.floor(values.clip(0, 1) * 255))


@pytest.mark.parametrize(("more", "expected"), [("", "0.2"), ("no_image_normalization: 1", "51.0")])
def test_images_are_scaled_unless_the_executor_says_not_to(shop, more, expected):
    Image.new("L", (1, 1), 51).save("a.png")
    Path("d.csv").write_text("x\na.png\n")
    assert shop.run("forward", mirror([1], more=more), "-d", "d.csv") == 0
    assert shop.table()[1] == ["a.png", expected]


def test_repeated_passes_are_summarized(shop):
    Path("d.csv").write_text("x\n1\n")
    dropout = 'type: "Dropout" dropout_param { p: 0.5 seed: -1 }'
    found = {}
    for kind in ["mean", "std", "last"]:
        more = f'num_evaluations: 25 repeat_evaluation_type: "{kind}"'
        assert shop.run("forward", mirror([1], dropout, more), "-d", "d.csv") == 0
        found[kind] = float(shop.table()[1][1])
    kept = found["mean"] / 2  # each pass gives 0 or 2
    assert 0 < kept < 1
    assert found["std"] == pytest.approx(2 * np.sqrt(kept * (1 - kept)))
    assert found["last"] in (0, 2)


def test_back_propagation_leaves_the_outputs_right(shop, line):
    losses = f'need_back_propagation: true loss_variable {{ variable_name: "loss" }} {shop.LABEL}'
    assert shop.run("forward", line.replace("executor {", "executor { " + losses), *DATA) == 0
    assert [float(row[2]) for row in shop.table()[1:]] == list(2 * shop.X)
