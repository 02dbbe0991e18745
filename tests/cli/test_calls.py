"""The commands, called from a program."""

import argparse
from pathlib import Path
from types import SimpleNamespace

import pytest

from nevel.base.errors import NevelError
from nnabla.utils.cli.forward import add_forward_command, forward_command, infer_command
from nnabla.utils.converter import dump_files
from tests.project.conftest import mirror


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.nntxt").write_text(mirror((1,)))
    Path("d.csv").write_text("x\n1\n2\n3\n")


def test_flags_may_be_text_or_left_out():
    args = SimpleNamespace(config="m.nntxt", dataset="d.csv", outdir="o", param="", batch_size=-1)
    assert forward_command(args) is True
    assert Path("o/output_result.csv").read_text() == "x,out\n1,1.0\n2,2.0\n3,3.0\n"


def test_a_command_joins_a_programs_own_parser():
    parser = argparse.ArgumentParser()
    add_forward_command(parser.add_subparsers())
    args = parser.parse_args(["forward", "-c", "m.nntxt", "-d", "d.csv", "-o", "o", "-f", "t.csv"])
    assert args.func(args) is True
    assert Path("o/t.csv").read_text().endswith("3,3.0\n")


def test_files_may_come_apart_from_the_flags(capsys):
    dump_files(SimpleNamespace(dump_functions=True, import_format="NNP"), ["m.nntxt"])
    assert "AddScalar" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "value"), [("config", None), ("batch_size", 0), ("data_type", "int8")]
)
def test_a_wrong_flag_is_named(name, value):
    flags = {"config": "m.nntxt", "inputs": ["d.csv"], name: value}
    with pytest.raises(NevelError, match=f"infer: `args.{name}`"):
        infer_command(SimpleNamespace(**flags))
