import io
from pathlib import Path

import numpy as np
import pytest

import nnabla as nn
import nnabla.parametric_functions as PF
from nnabla import monitor


@pytest.fixture
def autolog(mlflow):
    from nnabla import autolog

    yield autolog
    autolog.stop_autolog()


def artifacts(mlflow):
    root = Path(mlflow.artifacts.download_artifacts(mlflow.get_artifact_uri()))
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def test_metrics_are_the_lines_of_the_files(mlflow, autolog, metrics):
    folder = monitor.Monitor("logs")
    series = monitor.MonitorSeries("Train loss", folder, interval=3)
    autolog.autolog()
    autolog.autolog()
    timer = monitor.MonitorTimeElapsed("Time", folder, interval=4)
    for i in range(12):
        if i == 10:
            autolog.stop_autolog()
        series.add(i, 2 * i)
        timer.add(i)
    laps = [(int(row[0]), row[1]) for row in np.loadtxt("logs/Time.timer.txt")]
    logged = metrics(mlflow.active_run().info.run_id)
    assert logged == {"Train loss": [(2, 2), (5, 8), (8, 14)], "Time": laps[:2]}
    assert Path("logs/Train-loss.series.txt").read_text() == "2 2\n5 8\n8 14\n11 20\n"


def test_any_name_gets_a_metric_of_its_own(mlflow, autolog, metrics):
    rng = np.random.default_rng(0)
    # A number ends each, as a store of files cannot have both `a` and `a/b`.
    names = {"".join(rng.choice(list("a/.%(: é"), rng.integers(6))) + str(n) for n in range(40)}
    names |= {"", ".", "..", "../up", "end/", "top (%)", "top [%]", "n" * 251, "n" * 252}
    names |= {"last", "last.", "last "}  # one file, to Windows
    autolog.autolog()
    for number, name in enumerate(sorted(names)):
        monitor.MonitorSeries(name, verbose=False).add(0, number)
    logged = metrics(mlflow.active_run().info.run_id)
    assert sorted(logged.values()) == [[(0, number)] for number in range(len(names))]


def test_pictures_and_parameters_become_artifacts(mlflow, autolog):
    PF.affine(nn.Variable((1, 2)), 3)
    folder, images = monitor.Monitor("logs"), np.random.default_rng(0).random((3, 1, 4, 4))
    autolog.autolog()
    nn.save_parameters("unwanted.h5")
    autolog.autolog(with_save_parameters=True)
    nn.save_parameters(Path("logs/p.h5"))
    nn.save_parameters(io.BytesIO(), extension=".h5")
    monitor.MonitorImage("My input", folder, num_images=1).add(0, images)
    monitor.MonitorImageTile("Tile", folder, interval=2).add(1, images)
    run = f"runs_{mlflow.active_run().info.run_id}"
    assert artifacts(mlflow) == {
        f"{run}/parameters/p.h5": Path("logs/p.h5").read_bytes(),
        f"{run}/My input/000000-000.png": Path("logs/My-input/000000-000.png").read_bytes(),
        f"{run}/Tile/000001.png": Path("logs/Tile/000001.png").read_bytes(),
    }
