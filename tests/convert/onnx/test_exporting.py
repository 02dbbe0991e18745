import subprocess
import sys

import numpy as np
import onnx
import pytest

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.convert.onnx import ConversionError, UnsupportedError, export_onnx, import_onnx
from nevel.formats import schema
from nevel.formats.model import read_model, write_model
from tests.convert.onnx.running import built, model_of, on_nevel, on_runtime


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.onnx"


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("f4")


def classifier(x):
    h = PF.batch_normalization(PF.convolution(x, 4, (3, 3), name="conv"), batch_stat=False)
    return F.softmax(PF.affine(F.max_pooling(F.relu(h), (2, 2)), 3, name="fc"))


def small_model(layers=classifier, **options):
    x = nn.Variable((2, 3, 6, 6))
    return model_of({"x": x}, {"y": layers(x)}, 2, **{"variable_batch_size": True, **options})


def test_an_ordinary_network_has_the_nodes_and_names_that_tools_expect(path):
    export_onnx(small_model(), path)
    graph = onnx.load(path).graph
    kinds = [node.op_type for node in graph.node if node.op_type != "Constant"]
    assert kinds == ["Conv", "BatchNormalization", "Relu", "MaxPool", "Reshape", "Gemm", "Softmax"]
    assert {each.name for each in graph.initializer} == set(nn.get_parameters(grad_only=False))
    assert [each.name for each in (*graph.input, *graph.output)] == ["x", "y"]


def test_the_streamed_file_is_what_protobuf_itself_writes(path):
    export_onnx(small_model(), path)
    assert len(onnx.load(path).SerializeToString()) == path.stat().st_size


def with_noise(x):
    h = PF.affine(x, 4, base_axis=2)
    return h + 0 * F.randn(shape=h.shape) + F.constant(2, h.shape)


@pytest.mark.parametrize(
    "layers",
    [
        classifier,
        with_noise,
        lambda x: PF.convolution(x, 2, (3,), base_axis=2),
        lambda x: PF.affine(F.interpolate(x, (2, 2)), 5)[:, ::-2],
        lambda x: F.max(PF.group_normalization(PF.convolution(x, 4, (1, 1)), 2), (1, 3)),
    ],
)
def test_a_dynamic_batch_takes_any_size_there_and_back(layers, path):
    model = small_model(layers)
    export_onnx(model, path, dynamic_batch=True)
    onnx.checker.check_model(path, full_check=True)
    assert onnx.load(path).graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    back = import_onnx(path)
    for size in 1, 5:
        feeds = {"x": normal(size, 3, 6, 6)}
        (expected,) = on_nevel(model, feeds, size)
        np.testing.assert_allclose(on_runtime(path, feeds)[0], expected, 1e-4, 1e-5, strict=True)
        np.testing.assert_allclose(on_nevel(back, feeds, size)[0], expected, 1e-4, 1e-5)


def test_a_batch_size_is_fixed_in_the_file(path):
    export_onnx(small_model(), path, batch_size=7)
    assert on_runtime(path, {"x": normal(7, 3, 6, 6)})[0].shape == (7, 3)


def test_a_graph_that_varies_with_the_batch_is_not_left_open(path):
    model = small_model(lambda x: F.shift(PF.affine(x, 2), (1, 0)))
    with pytest.raises(UnsupportedError, match="cannot be left open"):
        export_onnx(model, path, dynamic_batch=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset": 10}, "must be from 11"),
        ({"opset": 21, "ir_version": 7}, "must be from 10"),
        ({"batch_size": 0}, "1 or more"),
        ({"batch_size": 3}, "saved with fixed shapes"),
        ({"dynamic_batch": True}, "saved with fixed shapes"),
        ({"executor": "other"}, "no 'other' to export. The executors are 'run'"),
    ],
)
def test_a_bad_request_is_refused(options, message, path):
    with pytest.raises(ConversionError, match=message):
        export_onnx(small_model(variable_batch_size=False), path, **options)


def test_missing_weights_are_named(path):
    model = small_model()
    del model.parameters["fc/affine/b"]
    with pytest.raises(ConversionError, match="no values for 'fc/affine/b'"):
        export_onnx(model, path)


def test_all_that_is_unsupported_is_listed_and_the_older_file_stays(path):
    x = nn.Variable((2, 3, 3))
    model = model_of({"x": x}, {"y": F.cumprod(F.random_flip(F.batch_inv(x)))})
    path.write_text("older")
    with pytest.raises(UnsupportedError) as caught:
        export_onnx(model, path)
    kinds = [line.split(":")[0].strip() for line in str(caught.value).splitlines()[1:]]
    assert kinds == ["BatchInv", "RandomFlip", "CumProd"]
    assert "needs opset 26" in str(caught.value)
    assert [each.read_text() for each in path.parent.iterdir()] == ["older"]


def test_an_executor_chooses_the_ends_and_fills_its_generators(path):
    x, t, g = nn.Variable((2, 3)), nn.Variable((2, 3)), nn.Variable((2, 3))
    h = x + g
    model = model_of({"x": x, "t": t, "g": g, "h": h}, {"loss": F.squared_error(h, t)})
    ends = {"data_variable": [{"variable_name": "x"}], "output_variable": [{"variable_name": "h"}]}
    generator = {"variable_name": "g", "type": "Range", "multiplier": 2}
    model.proto.executor.append(
        schema.Executor(name="inner", network_name="net", generator_variable=[generator], **ends)
    )
    export_onnx(model, path, executor="inner")
    (found,) = on_runtime(path, {"x": np.ones((2, 3), "f4")})
    np.testing.assert_array_equal(found, [[1, 3, 5], [7, 9, 11]])


def test_a_shared_weight_is_stored_once_and_comes_back_under_its_name(path):
    x = nn.Variable((2, 3))
    export_onnx(model_of({"x": x}, {"y": PF.affine(PF.affine(x, 3), 3)}), path)
    assert list(built(import_onnx(path)).parameters) == ["affine/W", "affine/b"]


@pytest.mark.parametrize(
    ("make", "mean", "deviation"),
    [
        (lambda x: F.rand(1, 4, x.shape), 2.5, 0.866),
        (lambda x: F.randint(-1, 2, x.shape), 0, 0.816),
        (lambda x: F.randn(3, 2, x.shape), 3, 2),
        (lambda x: F.rand_binomial(4, 0.25, x.shape), 1, 0.866),
        (lambda x: F.dropout(x, 0.2), 1, 0.5),
    ],
)
def test_random_functions_keep_their_distributions(make, mean, deviation, path):
    x, feeds = nn.Variable((200, 200)), {"x": np.ones((200, 200), "f4")}
    export_onnx(model_of({"x": x}, {"y": make(x)}), path)
    for (y,) in on_runtime(path, feeds), on_nevel(import_onnx(path), feeds):
        np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.08)


def test_nearest_warping_breaks_ties_as_nevel_does(path):
    x, grid = nn.Variable((1, 1, 1, 4)), nn.Variable((1, 1, 3, 2))
    export_onnx(model_of({"x": x, "g": grid}, {"y": F.warp_by_grid(x, grid, "nearest")}), path)
    feeds = {
        "x": np.float32([[[[1, 2, 3, 4]]]]),
        "g": np.float32([[[[-0.5, 0], [0, 0], [0.5, 0]]]]),
    }
    assert on_runtime(path, feeds)[0].ravel().tolist() == [2, 3, 4]


def test_neither_direction_imports_torch(tmp_path):
    write_model(tmp_path / "m.nnp", small_model())
    program = """
import sys
from nevel.convert.onnx import export_onnx, import_onnx
from nevel.formats.model import read_model, write_model
export_onnx(read_model("m.nnp"), "m.onnx", dynamic_batch=True)
write_model("back.nnp", import_onnx("m.onnx"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert len(read_model(tmp_path / "back.nnp").parameters) == 8


def test_merged_networks_may_share_a_name_only_if_they_are_the_same(path):
    x = nn.Variable((1, 3))
    first, same, other = (model_of({"x": x}, {"y": x * factor}) for factor in (2, 2, 5))
    first.proto.MergeFrom(same.proto)
    export_onnx(first, path)
    first.proto.MergeFrom(other.proto)
    with pytest.raises(ConversionError, match="Different networks are called"):
        export_onnx(first, path)
    assert on_runtime(path, {"x": normal(1, 3)})[0].tolist() == (normal(1, 3) * 2).tolist()
