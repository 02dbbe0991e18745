import argparse
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from onnx.helper import make_node

import nnabla as nn
from nevel import load
from nevel.convert.onnx import EXPORT_RULES
from nevel.formats.model import read_model, write_model
from nevel.ops import REGISTRY
from nnabla.utils import converter
from nnabla.utils.cli.convert import add_convert_command
from nnabla.utils.cli.optimize_model import add_optimize_command
from tests.convert import operators_table
from tests.convert.models import kinds, nevel, noise, run, saved, small_net
from tests.convert.onnx.running import write_onnx

X = {"x0": noise(4, 2, 6, 6)}
LOOP = """
network {
  name: "loop" batch_size: 2
  repeat_info { id: "R" times: 3 }
  variable { name: "x" type: "Buffer" shape { dim: -1 dim: 2 } }
  variable { name: "w{R}" type: "Parameter" repeat_id: "R" shape { dim: 2 dim: 2 }
             initializer { type: "Constant" multiplier: 1 } }
  variable { name: "in" type: "Buffer" repeat_id: "R" shape { dim: -1 dim: 2 } }
  variable { name: "out" type: "Buffer" repeat_id: "R" shape { dim: -1 dim: 2 } }
  variable { name: "y" type: "Buffer" shape { dim: -1 dim: 2 } }
  function { name: "start" type: "RepeatStart" repeat_id: "R" input: "x" input: "out" output: "in"
             repeat_param { repeat_id: "R" times: 3 } }
  function { name: "f" type: "Affine" repeat_id: "R" input: "in" input: "w{R}" output: "out"
             affine_param { base_axis: 1 } }
  function { name: "end" type: "RepeatEnd" input: "out" output: "y"
             repeat_param { repeat_id: "R" times: 3 } }
}
executor { name: "run" network_name: "loop"
           data_variable { variable_name: "x" } output_variable { variable_name: "y" } }
"""


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(Path("m.nnp"))


def assert_same(found, feeds=X):
    np.testing.assert_allclose(run(found, feeds)["y0"], run("m.nnp", feeds)["y0"], 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("flags", "member"),
    [
        ([], ["parameter.protobuf"]),
        (["--nnp-parameter-h5"], ["parameter.h5"]),
        (["--nnp-parameter-nntxt"], []),
    ],
)
def test_files_are_parted_and_merged_again(flags, member):
    assert nevel("convert", "--nnp-exclude-parameter", "m.nnp", "net.nntxt") == 0
    assert not read_model("net.nntxt").parameters
    assert nevel("convert", "m.nnp", "values.h5") == 0
    assert nevel("convert", *flags, "net.nntxt", "values.h5", "new/o.nnp") == 0
    assert zipfile.ZipFile("new/o.nnp").namelist() == ["nnp_version.txt", "network.nntxt", *member]
    assert_same("new/o.nnp")


@pytest.mark.parametrize("output", ["o.onnx", "o.nnb"])
def test_one_network_is_not_given_the_weights_of_another_with_its_name(output, capsys):
    saved(Path("other.nnp"), lambda x: -small_net(x), seed=1)
    assert nevel("convert", "m.nnp", "other.nnp", output) != 0
    assert "Different networks are called 'net'" in capsys.readouterr().err
    assert not Path(output).exists()
    assert nevel("convert", "other.nnp", "other.h5") == 0
    assert nevel("convert", "m.nnp", "other.h5", output) == 0
    negated = run("other.nnp", feeds := {"x0": X["x0"][:1]})["y0"]
    np.testing.assert_allclose(load(output)(feeds["x0"]), -negated, 1e-4, 1e-6)


def test_loops_are_written_out_and_absent_weights_initialized_on_request():
    Path("loop.nntxt").write_text(LOOP)
    for flags, affines in ([], 3), (["--nnp-no-expand-network"], 1):
        flags = [*flags, "--initialize-parameters", "--force"]
        assert nevel("convert", *flags, "-b", 5, "loop.nntxt", "o.nnp") == 0
        assert kinds("o.nnp").count("Affine") == affines
        assert read_model("o.nnp").proto.network[0].batch_size == 5
        assert run("o.nnp", {"x": np.float32([[1, 2]])})["y"].tolist() == [[12, 12]]


def test_to_onnx_and_back():
    assert nevel("convert", "-d", "opset_14", "--dynamic-batch", "m.nnp", "m.onnx") == 0
    assert nevel("convert", "m.onnx", "back.nnp") == 0
    assert_same("back.nnp")
    assert nevel("convert", "-O", "ONNX", "m.nnp", "one.bin") == 0
    assert nevel("convert", "-I", "ONNX", "one.bin", "one.nnp") == 0
    assert_same("one.nnp", {"x0": noise(1, 2, 6, 6)})


@pytest.mark.parametrize("last", range(8))
def test_pieces_feed_each_other_wherever_the_cut_is(last, capsys):
    assert nevel("convert", "-S", f"0-{last},{last + 1}-", "m.nnp", "p.nnp") == 0
    ends, known = yaml.safe_load(capsys.readouterr().out), dict(X)
    assert list(ends) == [f"p_0_{last}.nnp", f"p_{last + 1}_8.nnp"]
    for path, roles in ends.items():
        made = run(path, {each["name"]: known[each["name"]] for each in roles["input"]})
        assert list(made) == [each["name"] for each in roles["output"]]
        known |= made
    np.testing.assert_allclose(known["y0"], run("m.nnp", X)["y0"], 1e-4, 1e-6)


def test_a_list_of_functions_cuts_out_the_others():
    allowed = set(kinds("m.nnp")) - {"Convolution"}
    Path("list.txt").write_text("; mine\n\n" + "\n".join(allowed), "utf-8-sig", newline="\r\n")
    assert nevel("convert", "-c", "list.txt", "-O", "CSRC", "m.nnp", "c") == 0
    assert [str(each.parent) for each in sorted(Path().glob("*/GNUmakefile"))] == ["c_1_2", "c_4_8"]
    Path("list.txt").write_text("\n".join(kinds("m.nnp")))
    assert nevel("convert", "-c", "list.txt", "m.nnp", "whole.nnp") == 0
    assert_same("whole.nnp")


def test_no_piece_is_left_if_one_fails():
    saved("m.nnp", lambda x: nn.functions.mish(x * 2), (1, 3))
    assert nevel("convert", "-S", "0-0,1-1", "m.nnp", "p.nnb") == 255
    assert list(Path().iterdir()) == [Path("m.nnp")]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert m.nnp", "at least two files"),
        ("convert m.nnp o.xyz", "o.xyz: cannot use the extension '.xyz'"),
        ("convert m.nnp folder", "add -O CSRC"),
        ("convert m.nnp notes.txt o.nnp", "notes.txt: cannot use"),
        ("convert lost.nnp o.nnb", "lost.nnp: No such file"),
        ("convert m.nnp o.pb", "onnx2tf -i model.onnx"),
        ("convert --quantization m.nnp o.tflite", "give both --quantization and a --dataset"),
        ("convert --dataset d.npy m.nnp o.tflite", "give both --quantization and a --dataset"),
        ("convert --quantization --dataset d.npy m.nnp o.tflite", "d.npy"),
        ("convert --quantization --dataset d.npy -S 0-1 m.nnp o.tflite", "pieces of a split"),
        ("convert -O TFLITE m.nnp o.json", "that name is needed"),
        ("convert --inputs x m.nnp o.onnx", "--inputs: nevel lacks TensorFlow"),
        ("convert -O SAVED_MODEL m.nnp o", "Go through ONNX"),
        ("convert --quantization m.nnp o.nnb", "--quantization has no meaning"),
        ("optimize a.pb b.pb", "Go through ONNX"),
        ("convert -O NNB m.nnp o.onnx", "not that of the format NNB"),
        ("convert -E 1 m.nnp o.nnp", "none is number 1"),
        ("convert -b 0 m.nnp o.nnb", "must be 1 or more"),
        ("convert -S 0-9 m.nnp o.nnp", "within 0-8"),
        ("convert --api 46 m.nnp o.nnb", "from 1 to 45"),
        ("convert --api 3 m.nnp o.nnp", "--api has no meaning for converting NNP to NNP"),
        ("convert -d opset_13 m.nnp o.nnb", "must be like nnb_2"),
        ("convert -d nnb_4 m.nnp o.nnb", "must be 2 or 3"),
        ("dump --size n=2 m.nnp", "--size has no meaning for m.nnp"),
        ("nnb_template m.nnp m.nnp", "that names a model"),
        ("nnb_template m.nnp train.csv", "that names a dataset"),
        ("nnb_template --dataset x.npy m.nnp x.npy", "that names a dataset"),
        ("function_info -x Relu", "no function 'Relu'"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(command, message, capsys):
    assert nevel(*command.split()) == 255
    assert message in capsys.readouterr().err
    assert list(Path().iterdir()) == [Path("m.nnp")]


def test_a_missing_parameter_is_not_made_up(capsys):
    model = read_model("m.nnp")
    del model.parameters["affine/b"]
    write_model("m.nnp", model)
    assert nevel("convert", "m.nnp", "o.nnb") == 255
    assert "no values for 'affine/b'" in capsys.readouterr().err


def test_an_undeclared_variable_can_be_copied_out_to_be_mended(capsys, caplog):
    model = read_model("m.nnp")
    model.proto.network[0].function[-1].output[0] = "typo"
    write_model("m.nnp", model)
    assert nevel("convert", "--nnp-version", "1.12.0", "m.nnp", "m.nntxt") == 0
    assert "'typo', which is not declared. It will not load" in caplog.text
    for command in "convert m.nnp o.nnb", "convert -S 0-1 m.nnp o.nnp", "optimize m.nnp o.nnp":
        assert nevel(*command.split()) == 255
        assert "'typo', which is not declared" in capsys.readouterr().err
    Path("m.nntxt").write_text(Path("m.nntxt").read_text().replace("typo", "y0"))
    assert run("m.nntxt", X)["y0"].shape == (4, 5)


@pytest.mark.parametrize(
    ("command", "shown"), [("dump", "Shape:[-1, 7]"), ("function_info", "ReLU")]
)
def test_an_onnx_file_can_be_looked_at(command, shown, capsys):
    write_onnx(Path("m.onnx"), [make_node("Relu", ["x"], ["y"])], {"x": ("batch", "length")})
    assert nevel(command, "m.onnx") == 255
    assert "--size length=N" in capsys.readouterr().err
    assert nevel(command, "m.onnx", "--size", "length=7") == 0
    assert shown in capsys.readouterr().out


def test_a_lone_network_needs_no_executor():
    model = read_model("m.nnp")
    model.proto.ClearField("executor")
    write_model("bare.nnp", model)
    assert nevel("convert", "m.nnp", "a.nnb") == nevel("convert", "bare.nnp", "b.nnb") == 0
    assert Path("a.nnb").read_bytes() == Path("b.nnb").read_bytes()


def test_converting_does_not_import_torch():
    source = (
        "import sys; from nevel.cli import main\n"
        "for last in ['o.nnp'], ['o.nnb'], ['c', '-O', 'CSRC']:\n"
        "    assert main(['convert', 'm.nnp', *last]) == 0\n"
        "assert not {'torch', 'onnx'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0


def info(capsys, *flags):
    assert nevel("function_info", *flags) == 0
    return capsys.readouterr().out.splitlines()


def test_function_info(capsys, caplog):
    assert info(capsys) == sorted(REGISTRY)
    assert info(capsys, "m.nnp", "-x", "Tanh") == sorted(set(kinds("m.nnp")) - {"Tanh"})
    assert info(capsys, "--api", -1) == ["API_LEVEL: 45"]
    assert info(capsys, "--api", 3, "-q", "MaxPooling") == ["API_LEVEL: 3", "MaxPooling_iIiIBiI"]
    assert yaml.safe_load("\n".join(info(capsys, "-q", "ELU")))["ELU"]["arguments"].keys() == {
        "alpha"
    }
    saved("new.nnp", lambda x: nn.functions.erf(x * 2), (1, 3))
    assert info(capsys, "new.nnp", "--nnp-version", "1.20.0") == ["MulScalar"]
    assert info(capsys, "new.nnp", "-f", "nnb") == ["MulScalar"]
    assert caplog.messages[-2:] == ["Used, but not supported: Erf."] * 2


def test_function_info_for_a_build_of_the_runtime(capsys):
    Path("list.txt").write_text("Affine, fixed8, FLOAT32\nReLU\nGELU\n")
    assert info(capsys, "-f", "NNB", "-c", "list.txt", "-o", "build.yaml") == []
    families = yaml.load(Path("build.yaml").read_text(), yaml.CSafeLoader).values()
    types = {name: facts["func_type"] for family in families for name, facts in family.items()}
    assert {name: each for name, each in types.items() if each != ["None"]} == {
        "Affine": ["FIXED8", "FLOAT32"],
        "ReLU": ["ALL"],
    }
    Path("list.txt").write_text("Affine\nRelu\n")
    assert nevel("function_info", "-c", "list.txt") == 255
    assert "list.txt: line 2: there is no function 'Relu'" in capsys.readouterr().err


def test_function_info_for_onnx(capsys):
    assert info(capsys, "-f", "ONNX") == sorted(EXPORT_RULES), f"run {operators_table.__name__}"
    assert info(capsys, "-f", "ONNX", "-q", "ReLU") == ["ReLU:", "- Relu@14"]
    assert {"Conv@11", "Tanh@13"} < set(info(capsys, "-f", "ONNX", "-t", "m.nnp"))
    assert "Trilu" in info(capsys, "-f", "ONNX", "-c", "opset_14")
    Path("list.txt").write_text("Relu@6\nTanh@opset_6\n")
    assert info(capsys, "-f", "ONNX", "-c", "list.txt", "m.nnp") == ["ReLU", "Tanh"]


def test_the_python_interface(capsys):
    Path("loop.nntxt").write_text(LOOP)
    nnp = converter.nnabla.NnpImporter("loop.nntxt", "notes.txt").execute()
    assert nnp.other_files == ["notes.txt"]
    assert converter.func_set_import_nnp(nnp) == {"RepeatStart", "Affine", "RepeatEnd"}
    assert len(converter.nnabla.NnpExpander(nnp.protobuf).execute().network[0].function) > 3
    nnp = (importer := converter.nnabla.NnpImporter("loop.nntxt", expand_network=True)).execute()
    importer.generate_parameters_data(importer.find_parameter_variable(nnp.protobuf.network[0]), 1)
    network = converter.search_network(nnp, converter.select_executor(nnp).network_name)
    assert converter.calc_shape_size(network.variable[0].shape, 7) == 14
    Path("folder").mkdir()
    for place in "o.nnp", "folder":
        converter.nnabla.NnpExporter(nnp, -1, "h5").execute(place)
    for files in "o.nnp", ["folder/network.nntxt", "folder/parameter.h5"]:
        assert run(read_model(files), {"x": np.float32([[1, 2]])})["y"].tolist() == [[12, 12]]

    flags = argparse.Namespace(import_format="NNP", export_format="NNP", nnp_version="1.12.0")
    assert converter.convert_files(flags, ["m.nnp"], "old.nnp")
    assert_same("old.nnp")
    assert converter.nnb_template(flags, ["m.nnp"], "s.yaml")
    assert list(converter.load_yaml_ordered(Path("s.yaml").read_text())) == [
        "functions",
        "variables",
    ]
    assert converter.dump_files(flags, ["m.nnp"])
    assert "x0" in capsys.readouterr().out


def test_the_commands_in_a_program_s_own_parser():
    parser = argparse.ArgumentParser()
    add_convert_command(commands := parser.add_subparsers())
    add_optimize_command(commands)
    for words in "convert --nnp-parameter-h5 m.nnp a.nnp", "optimize a.nnp b.nnp":
        arguments = parser.parse_args(words.split())
        assert arguments.func(arguments)
    assert "BatchNormalization" not in kinds("b.nnp")
    assert_same("b.nnp")


@pytest.mark.oracle
def test_nnabla_runs_what_is_converted_and_has_the_same_levels(oracle):
    assert nevel("convert", "m.nnp", "a.nnp") == nevel("optimize", "m.nnp", "b.nnp") == 0
    np.save("x.npy", X["x0"])
    printed = oracle(
        "import json, numpy as np, nnabla.utils.converter as c\n"
        "from nnabla.utils.nnp_graph import NnpLoader\n"
        "for name in 'ab':\n"
        "    net = NnpLoader(name + '.nnp').get_network('net')\n"
        "    net.inputs['x0'].d = np.load('x.npy')\n"
        "    net.outputs['y0'].forward()\n"
        "    np.save(name + '.npy', net.outputs['y0'].d)\n"
        "i = c.get_api_level_info()\n"
        "for level in range(1, 46):\n"
        "    i.set_api_level(level)\n"
        "    names = i.get_function_list()\n"
        "    print(*(f'{i.get_func_uniq_name(f)}={i.get_func_id(f)}' for f in names))"
    )
    for name in "ab":
        np.testing.assert_allclose(np.load(f"{name}.npy"), run("m.nnp", X)["y0"], 1e-4, 1e-6)
    ours = converter.get_api_level_info()
    for level, line in enumerate(printed.splitlines()[-45:], 1):
        ours.set_api_level(level)
        names = ours.get_function_list()
        assert line.split() == [
            f"{ours.get_func_uniq_name(f)}={ours.get_func_id(f)}" for f in names
        ]
