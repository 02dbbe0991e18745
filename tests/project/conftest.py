"""Small projects, written by the tests. Their one network is a line: `fit = x * w + noise`."""

import csv
import os
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import yaml

from nevel.cli import main
from nevel.formats.model import read_model


class Workshop:
    """Builds project text from parts, and runs the commands in the working folder."""

    X = np.array([0.5, -1, 2, 0.25, 1.5, -0.75, 1])
    Y = 3 * X
    FEED = """
        data_variable { variable_name: "x" data_name: "x" }
        generator_variable { variable_name: "noise" type: "Constant" multiplier: 0 }"""
    LABEL = 'data_variable { variable_name: "y" data_name: "y" }'
    FLAGS: ClassVar = {"check": "", "infer": "", "compare_with_cpu": "-o out"}
    NETWORK = """
    network {
      name: "Main" batch_size: 2
      variable { name: "x" type: "Buffer" shape { dim: -1 dim: 1 } }
      variable { name: "y" type: "Buffer" shape { dim: -1 dim: 1 } }
      variable { name: "noise" type: "Buffer" shape { dim: -1 dim: 1 } }
      variable {
        name: "w" type: "Parameter" shape { dim: 1 dim: 1 }
        initializer { type: "Constant" multiplier: 1 }
      }
      variable { name: "line" type: "Buffer" shape { dim: -1 dim: 1 } }
      variable { name: "fit" type: "Buffer" shape { dim: -1 dim: 1 } }
      variable { name: "loss" type: "Buffer" shape { dim: -1 dim: 1 } }
      variable { name: "mean" type: "Buffer" shape { } }
      function {
        name: "line" type: "Affine" input: "x" input: "w" output: "line"
        affine_param { base_axis: 1 }
      }
      function { name: "fit" type: "Add2" input: "line" input: "noise" output: "fit" }
      function { name: "loss" type: "SquaredError" input: "fit" input: "y" output: "loss" }
      function {
        name: "mean" type: "Mean" input: "loss" output: "mean" mean_param { axes: 0 axes: 1 }
      }
    }
    dataset { name: "Training" uri: "train.csv" batch_size: 2 }
    dataset { name: "Validation" uri: "valid.csv" batch_size: 2 }
    """

    def __init__(self, capsys):
        self._capsys = capsys
        self.dataset("train.csv", self.X, self.Y)
        self.dataset("valid.csv", self.X, self.Y)

    def dataset(self, name, xs, ys):
        Path(name).write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(xs, ys, strict=True)))

    def optimizer(self, name="Optimizer", rate=0.1, solver="", more="", multiplier=1):
        return f"""
        optimizer {{
          name: "{name}" network_name: "Main" dataset_name: "Training" {self.FEED} {self.LABEL}
          solver {{ type: "Sgd" sgd_param {{ lr: {rate} }} {solver} }}
          loss_variable {{ variable_name: "loss" }}
          parameter_variable {{ variable_name: "w" learning_rate_multiplier: {multiplier} }}
          {more}
        }}"""

    def monitor(self, name="valid_error", variable="loss"):
        return f"""
        monitor {{
          name: "{name}" network_name: "Main" dataset_name: "Validation" {self.FEED} {self.LABEL}
          monitor_variable {{ variable_name: "{variable}" }}
        }}"""

    def project(self, *parts, epochs=2, length=3, config=""):
        settings = f"training_config {{ max_epoch: {epochs} iter_per_epoch: {length} {config} }}"
        return "\n".join([settings, self.NETWORK, *parts])

    def run(self, command, text, *flags):
        Path("net.nntxt").write_text(text)
        return main(
            [
                command,
                "-c",
                "net.nntxt",
                *self.FLAGS.get(command, "-o out --no-pictures").split(),
                *flags,
            ]
        )

    def train(self, text, *flags):
        assert self.run("train", text, *flags) == 0, self._capsys.readouterr().err
        return self.report()

    def error(self, command, text, *flags):
        """The one line that a failing command prints."""
        assert self.run(command, text, *flags) == 255
        lines = self._capsys.readouterr().err.splitlines()
        [message] = [line for line in lines if "[nnabla]" not in line]
        return message

    def report(self):
        return yaml.safe_load(Path("out/monitoring_report.yml").read_text())

    def weight(self, name="results.nnp"):
        return read_model(Path("out", name)).parameters["w"].array.item()

    def table(self, path="out/output_result.csv"):
        with open(path, newline="", encoding="utf-8-sig") as file:
            return list(csv.reader(file))


def descend(shop, rates, interval=1, decay=0.0):
    """The same training in NumPy: the cost of each iteration, and the final weight."""
    w, gradient, costs = 1.0, 0.0, []
    for i, rate in enumerate(rates):
        x, y = (np.take(column, [2 * i, 2 * i + 1], mode="wrap") for column in (shop.X, shop.Y))
        costs.append(np.mean((x * w - y) ** 2))
        gradient += np.mean(2 * x * (x * w - y))
        if (i + 1) % interval == 0:
            w, gradient = w - rate * (gradient + decay * w), 0.0
    return costs, w


def mirror(shape, function='type: "AddScalar" add_scalar_param { val: 0 }', more=""):
    """A model whose output is its input."""
    dims = " ".join(f"dim: {size}" for size in (-1, *shape))
    return f"""
    network {{
      name: "N" batch_size: 2
      variable {{ name: "x" type: "Buffer" shape {{ {dims} }} }}
      variable {{ name: "y" type: "Buffer" shape {{ {dims} }} }}
      function {{ name: "f" input: "x" output: "y" {function} }}
    }}
    executor {{
      name: "E" network_name: "N" {more}
      data_variable {{ variable_name: "x" data_name: "x" }}
      output_variable {{ variable_name: "y" data_name: "out" }}
    }}"""


@pytest.fixture
def shop(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # only a power cut needs it
    return Workshop(capsys)
