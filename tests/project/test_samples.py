"""Projects and models that come with the results of nnabla or of Neural Network Console."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from nevel.cli import main
from nevel.formats.model import read_model

pytestmark = pytest.mark.shared


def assert_same_outputs(table, expected, tolerance):
    assert table[0] == expected[0]
    outputs = [column for column, heading in enumerate(table[0]) if "'" in heading]
    ours, theirs = (np.array(rows[1:])[:, outputs].astype(float) for rows in (table, expected))
    assert ours.size
    np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0)


@pytest.fixture
def shapes(shop, shared):
    shutil.copytree(shared / "projects/shapes", "shapes", copy_function=shutil.copyfile)
    for folder in Path().glob("shapes/**/"):
        folder.chmod(0o755)
    with contextlib.chdir("shapes"):
        assert main(["train", "-c", "net.nntxt", "-p", "init.h5", "-o", "out"]) == 0
        yield shop


def test_shapes_gives_the_expected_report_models_and_table(shapes):
    expected = yaml.safe_load(Path("expected/monitoring_report.yml").read_text())
    assert shapes.report() == {key: pytest.approx(expected[key], rel=1e-4) for key in expected}
    for name in ["results.nnp", "results_current_8.nnp"]:
        ours, theirs = read_model(f"out/{name}"), read_model(f"expected/{name}")
        assert ours.proto == theirs.proto
        assert list(ours.parameters) == list(theirs.parameters)
        for key, (array, need_grad) in theirs.parameters.items():
            np.testing.assert_allclose(ours.parameters[key].array, array, atol=1e-5)
            assert ours.parameters[key].need_grad == need_grad
    assert main(["forward", "-c", "out/results.nnp", "-d", "test.csv", "-o", "out"]) == 0
    assert_same_outputs(shapes.table(), shapes.table("expected/output_result.csv"), 1e-5)


@pytest.mark.oracle
def test_nnabla_runs_the_trained_model(shapes, oracle):
    oracle(
        "import os, sys; from nnabla.utils.cli import cli; os.chdir('shapes');"
        "sys.argv[1:] = 'forward -c out/results.nnp -d test.csv -o out'.split(); cli.main()"
    )
    assert_same_outputs(shapes.table(), shapes.table("expected/output_result.csv"), 1e-5)


def test_a_label_out_of_range_names_its_batch(shapes):
    Path("train.csv").write_text(Path("train.csv").read_text().replace("t09.png,0", "t09.png,3"))
    assert "train.csv, rows 10 to 17" in shapes.error("train", Path("net.nntxt").read_text())


@pytest.mark.parametrize(
    ("case", "dataset", "runs"),
    [("titanic-table", "validation.csv", 6), ("audio-4k", "SoundSet_Evaluate_0to7.csv", 1)],
)
def test_forward_gives_the_consoles_evaluation(shop, shared, case, dataset, runs):
    folder = shared / "public" / case
    models = sorted(folder.glob("*.files/*/results.nnp"))
    assert len(models) == runs
    for model in models:
        assert (
            main(["forward", "-c", str(model), "-d", f"{folder}/data/{dataset}", "-o", "out"]) == 0
        )
        assert_same_outputs(shop.table(), shop.table(model.with_name("output_result.csv")), 2e-5)


def test_forward_runs_an_export_of_the_cloud_edition(shop, shared):
    folder = shared / "public/cloud-4-or-9"
    assert (
        main(["forward", "-c", f"{folder}/result.nnp", "-d", f"{folder}/test.csv", "-o", "out"])
        == 0
    )
    outputs = [float(row[1]) for row in shop.table()[1:]]
    assert outputs == pytest.approx([0.00019709874, 1.0769621e-08, 0.9999932, 0.9113416], rel=1e-4)
