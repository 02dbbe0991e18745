"""Projects and models that come with the results of nnabla or of Neural Network Console."""

import contextlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from nevel.cli import main
from nevel.formats.model import read_model

pytestmark = pytest.mark.shared
OUT = ["-o", "out", "--no-pictures"]


def assert_same_outputs(table, expected, tolerance):
    assert table[0] == expected[0]
    outputs = [column for column, heading in enumerate(table[0]) if "'" in heading]
    ours, theirs = (np.array(rows[1:])[:, outputs].astype(float) for rows in (table, expected))
    assert ours.size
    np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0)


def numbers(row):
    return [float(cell) if cell[:1].isdigit() else cell for cell in row]


@pytest.fixture
def sample(shop, shared, request):
    """Works in a copy of a sample project, which has been trained."""
    name = getattr(request, "param", "shapes")
    shutil.copytree(shared / "projects" / name, "sample", copy_function=shutil.copyfile)
    for folder in Path().glob("sample/**/"):
        folder.chmod(0o755)
    with contextlib.chdir("sample"):
        assert main(["train", "-c", "net.nntxt", "-p", "init.h5", *OUT]) == 0
        yield shop


@pytest.mark.parametrize(("sample", "last"), [("shapes", 8), ("series", 15)], indirect=["sample"])
def test_a_sample_gives_the_expected_report_models_and_table(sample, last):
    expected = yaml.safe_load(Path("expected/monitoring_report.yml").read_text())
    assert sample.report() == {key: pytest.approx(expected[key], rel=1e-4) for key in expected}
    for name in ["results.nnp", f"results_current_{last}.nnp"]:
        ours, theirs = read_model(f"out/{name}"), read_model(f"expected/{name}")
        assert ours.proto == theirs.proto
        assert ours.states.keys() == theirs.states.keys() or "current" in name
        for key, (t, slots) in theirs.states.get("Optimizer", {}).items():
            assert ours.states["Optimizer"][key].t == t
            for slot, array in slots.items():
                np.testing.assert_allclose(ours.states["Optimizer"][key][1][slot], array, atol=1e-5)
        assert list(ours.parameters) == list(theirs.parameters)
        for key, (array, need_grad) in theirs.parameters.items():
            np.testing.assert_allclose(ours.parameters[key].array, array, atol=1e-5)
            assert ours.parameters[key].need_grad == need_grad
    assert main(["forward", "-c", "out/results.nnp", "-d", "test.csv", *OUT]) == 0
    assert_same_outputs(sample.table(), sample.table("expected/output_result.csv"), 1e-5)


@pytest.mark.oracle
def test_nnabla_runs_the_trained_model(sample, oracle):
    oracle(
        "import os, sys; from nnabla.utils.cli import cli; os.chdir('sample');"
        "sys.argv[1:] = 'forward -c out/results.nnp -d test.csv -o out'.split(); cli.main()"
    )
    assert_same_outputs(sample.table(), sample.table("expected/output_result.csv"), 1e-5)


def test_a_label_out_of_range_names_its_batch(sample):
    Path("train.csv").write_text(Path("train.csv").read_text().replace("t09.png,0", "t09.png,3"))
    assert "train.csv, rows 10 to 17" in sample.error("train", Path("net.nntxt").read_text())


@pytest.mark.parametrize(
    ("case", "dataset", "runs"),
    [("titanic-table", "validation.csv", 6), ("audio-4k", "SoundSet_Evaluate_0to7.csv", 1)],
)
def test_forward_gives_the_consoles_evaluation(shop, shared, case, dataset, runs):
    folder = shared / "public" / case
    models = sorted(folder.glob("*.files/*/results.nnp"))
    assert len(models) == runs
    for model in models:
        assert main(["forward", "-c", str(model), "-d", f"{folder}/data/{dataset}", *OUT]) == 0
        assert_same_outputs(shop.table(), shop.table(model.with_name("output_result.csv")), 2e-5)
        if (matrix := model.with_name("confusion_matrix_y.csv")).exists():  # one run lacks it
            tables = shop.table("out/confusion_matrix_y.csv"), shop.table(matrix)
            for ours, theirs in zip(*tables, strict=True):  # the console cuts digits off
                assert numbers(ours) == pytest.approx(numbers(theirs), abs=3e-4)


def test_forward_runs_an_export_of_the_cloud_edition(shop, shared):
    folder = shared / "public/cloud-4-or-9"
    assert main(["forward", "-c", f"{folder}/result.nnp", "-d", f"{folder}/test.csv", *OUT]) == 0
    outputs = [float(row[1]) for row in shop.table()[1:]]
    assert outputs == pytest.approx([0.00019709874, 1.0769621e-08, 0.9999932, 0.9113416], rel=1e-4)


def test_the_manual_s_example_predicts_without_labels(shared):
    page = (Path(__file__).parents[2] / "docs/files.md").read_text(encoding="utf-8")
    source = re.search(r"# Run a model.*?```python\n(.*?)```", page, re.DOTALL)[1]
    with contextlib.chdir(shared / "public/cloud-4-or-9"):
        exec(source, names := {})
    assert names["y"].d.item() == pytest.approx(0.00019709874, rel=1e-4)
