"""`.nnp` files through `nevel.load`, against NumPy, recorded results and graphs."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nevel
import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.base import random, threads
from nevel.engine.native import helpers, pool
from nevel.formats.errors import UnknownFormatError
from nevel.formats.model import write_model
from nevel.formats.parameters import SavedParameter
from nevel.serving import InputError, LoadError, networks
from tests.convert.models import model_of, model_of_row, noise, run, saved, small_net
from tests.ops.table import ROWS
from tests.project.conftest import Workshop, mirror

DROPOUT = 'type: "Dropout" dropout_param {{ p: 0.5 seed: {} }}'
WEIGHT = 'parameter { variable_name: "w" shape { dim: 1 dim: 1 } data: 2 }'


@pytest.fixture
def load_text(tmp_path):
    def load(*parts, **options):
        (path := tmp_path / "net.nntxt").write_text("\n".join(parts))
        return nevel.load(path, **options)

    return load


@pytest.fixture
def load_built(tmp_path):
    def load(build, *shapes, edit=lambda model: None, is_open=True):
        model = model_of(build, *shapes, free=False)
        for each in model.proto.network[0].variable:
            if is_open and each.name == "x0":
                each.shape.dim[0] = -1
        edit(model)
        write_model(tmp_path / "m.nnp", model)
        return nevel.load(tmp_path / "m.nnp")

    return load


def executor(name, output, *parts):
    ends = " ".join(parts) + f' output_variable {{ variable_name: "{output}" }}'
    return f'executor {{ name: "{name}" network_name: "Main" {ends} }}'


@pytest.mark.shared
def test_every_public_model_gives_nnabla_s_results(shared, use_tier):
    models = [p for p in shared.glob("public/**/*.nnp") if p.with_name("expected.npz").exists()]
    assert len(models) >= 17
    for path in models:
        use_tier("native" if "lenet" in path.name else "numpy")  # compiling all would take long
        model, recorded = nevel.load(path), np.load(path.with_name("expected.npz"))
        (x,), (y,) = ([recorded[k] for k in recorded if k.startswith(w)] for w in ("in/", "out/"))
        np.testing.assert_allclose(model(x), y, 1e-4, 1e-5, err_msg=str(path))
        np.testing.assert_allclose(model(x[[1, 0, 1]]), y[[1, 0, 1]], 1e-4, 1e-5, err_msg=str(path))


def test_any_batch_size_runs_with_no_more_compiling(tmp_path, tier, monkeypatch):
    model, x = nevel.load(str(path := saved(tmp_path / "m.nnp"))), noise(40, 2, 6, 6)
    assert model.inputs == {"x0": (("batch", 2, 6, 6), np.float32)}
    assert model.outputs == {"y0": (("batch", 5), np.float32)}
    expected, found = run(path, {"x0": x})["y0"], {1: model(x[:1])}
    monkeypatch.setattr(helpers, "load_all", None)
    found |= {rows: model(x[:rows]) for rows in (40, 0, 7, 2, 33)}
    for rows, y in found.items():
        assert y.dtype == np.float32 and y.shape == (rows, 5) and y.flags.writeable
        np.testing.assert_allclose(y, expected[:rows], 1e-4, 1e-6)


def selected(y):
    """Its size is up to the data, so the network is interpreted."""
    return F.bool_gather(y, F.greater_scalar(F.sum(y, 1), -1e9))


@pytest.mark.parametrize("most, last", [(None, F.identity), (1, F.identity), (None, selected)])
def test_threads_get_their_own_answers(tmp_path, most, last):
    path, x = saved(tmp_path / "m.nnp"), noise(16, 2, 6, 6)
    expected, stored = (
        run(path, {"x0": x})["y0"],
        model_of(lambda x: last(small_net(x)), (4, 2, 6, 6)),
    )
    stored.proto.network[0].variable[0].shape.dim[0] = -1
    write_model(path, stored)
    model = nevel.load(path, threads=most)
    start = threading.Barrier(4)

    def client(seed):
        start.wait()
        rng = np.random.default_rng(seed)
        requests = [rng.integers(0, 16, rng.integers(1, 9)) for _ in range(20)]
        for rows, y in zip(requests, [model(x[rows]) for rows in requests], strict=True):
            np.testing.assert_allclose(y, expected[rows], 1e-4, 1e-6)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(client, range(4)))


@pytest.mark.parametrize("last", [F.identity, selected])
def test_threads_is_the_most_that_work_on_a_call(tmp_path, last, use_tier, monkeypatch):
    use_tier("native")
    monkeypatch.setattr(threads, "count", lambda: 4)
    monkeypatch.setattr(pool, "current", team := type(pool.current)())
    monkeypatch.setattr(type(team), "grow", lambda self, count, worker: asked.append(count))
    path = saved(tmp_path / "m.nnp", lambda x: last(PF.affine(x, 512)), (64, 512))
    for most, expected in (None, {4}), (3, {3}), (1, set()):
        asked = []
        nevel.load(path, threads=most)(noise(64, 512))
        assert set(asked) - {1} == expected


def test_the_weights_of_the_file_are_let_go(monkeypatch):
    stored = [model_of(small_net, (4, 2, 6, 6))]
    originals = [weakref.ref(each.array) for each in stored[0].parameters.values()]
    monkeypatch.setattr(networks, "read_model", lambda path: stored.pop())
    model = nevel.load("m.nnp")
    first = model(x := noise(3, 2, 6, 6))
    gc.collect()
    assert [each() for each in originals] == [None] * len(originals)
    np.testing.assert_allclose(model(x[:2]), first[:2], 1e-5)


def test_a_network_with_fixed_shapes_says_so(load_built):
    model = load_built(lambda x: x * 2, (3, 2), is_open=False)
    np.testing.assert_array_equal(model(x := noise(3, 2)), 2 * x)
    with pytest.raises(InputError, match=r"'x0' must have shape \(3, 2\), not \(1, 2\)"):
        model(x[:1])


def test_other_sizes_may_follow_the_batch(load_built):
    model = load_built(
        lambda x: [F.concatenate(x, x, axis=0), F.sum(x, 0), F.transpose(x, (1, 0))], (2, 3)
    )
    shapes = [port.shape for port in model.outputs.values()]
    assert shapes == [("y0:0", 3), (3,), (3, "batch")]
    twice, total, turned = model(x := noise(5, 3))
    np.testing.assert_equal([twice, turned], [np.vstack([x, x]), x.T])
    np.testing.assert_allclose(total, x.sum(0), 1e-5)
    with pytest.raises(InputError, match="'y0' needs at least one row"):
        model(x[:0])


@pytest.mark.parametrize("last", [F.identity, F.nonzero])
def test_a_request_that_a_function_cannot_take_is_an_input_error(load_built, last):
    model = load_built(
        lambda x: [last(F.embed(x.apply(d=0), F.arange(0, 9).reshape((9, 1))))], (2,)
    )
    with pytest.raises(InputError, match=r"m.nnp: .* holds 11"):
        model([1, 11])
    assert model([1, 8]).sum() == (9 if last is F.identity else 1)


# Executors


def test_the_executor_that_needs_no_labels_is_chosen(load_text):
    both = Workshop.FEED, Workshop.LABEL
    parts = Workshop.NETWORK, WEIGHT, executor("cost", "mean", *both), executor("use", "fit", *both)
    assert load_text(*parts).run({"x": [[3]]}) == {"fit": 6}
    assert load_text(*parts, executor="cost")(x=[[3]], y=[[4]]) == 4
    assert list(load_text(*parts[:3]).inputs) == ["x", "y"]
    with pytest.raises(LoadError, match="there is no executor 'other', only 'cost', 'use'"):
        load_text(*parts, executor="other")


def test_a_network_without_an_executor_runs_from_end_to_end(load_text):
    model = load_text(Workshop.NETWORK, WEIGHT, executor="Main")
    assert model.run({"x": [[3]], "noise": [[1]], "y": [[4]]}) == {"mean": 9}


def test_one_input_may_feed_several_variables(load_text):
    again = 'data_variable { variable_name: "y" data_name: "x" }'
    model = load_text(Workshop.NETWORK, WEIGHT, executor("E", "loss", Workshop.FEED, again))
    assert model([[3], [-1]]).tolist() == [[9], [1]]


def test_a_buffer_starts_from_its_initializer(load_text):
    network = Workshop.NETWORK.replace(
        'name: "noise" type', 'initializer { type: "Constant" multiplier: 5 } name: "noise" type'
    )
    model = load_text(network, WEIGHT, executor("E", "fit", 'data_variable { variable_name: "x" }'))
    assert model([[1], [2], [3]]).tolist() == [[7], [9], [11]]


@pytest.mark.parametrize(
    "parts, message",
    [
        ([WEIGHT], "it holds no network"),
        ([Workshop.NETWORK, executor("E", "fit", Workshop.FEED)], "'E': there are no weights for"),
        ([Workshop.NETWORK, WEIGHT, executor("E", "loss", Workshop.FEED)], "nothing feeds 'y'"),
        ([Workshop.NETWORK, WEIGHT, executor("E", "z", Workshop.FEED)], "has no variable 'z'"),
        ([WEIGHT, executor("E", "fit")], "runs the network 'Main', but none has that name"),
        ([mirror([2], 'type: "Softmax" softmax_param { axis: 5 }')], "function 'f': softmax"),
        ([mirror([2], 'type: "Unheard"')], "no function of the type 'Unheard'"),
        ([mirror([2], more='repeat_evaluation_type: "max"')], "Use mean, last or std"),
    ],
)
def test_what_cannot_run_is_refused_as_it_loads(load_text, parts, message):
    with pytest.raises(LoadError, match=rf"net\.nntxt: .*{message}"):
        load_text(*parts)


def test_bad_arguments_are_refused():
    with pytest.raises(UnknownFormatError, match=r"must end in one of \.nnp, .*\.onnx"):
        nevel.load("weights.h5")
    with pytest.raises(TypeError, match="a str or a Path, not bytes"):
        nevel.load(b"contents")
    with pytest.raises(LoadError, match="`threads` must be from 1 to 256"):
        nevel.load("m.nnp", threads=0)
    with pytest.raises(LoadError, match="its format has no executors"):
        nevel.load("m.onnx", executor="runtime")


# Random numbers, effects, and sizes that the data decides


def test_repeated_passes_are_summarized(load_text):
    x, found = np.ones((3, 500)), {}
    for kind in "mean", "std", "last":
        more = f'num_evaluations: 25 repeat_evaluation_type: "{kind}"'
        found[kind] = load_text(mirror([500], DROPOUT.format(7), more))(x)
    kept = found["mean"] / 2  # each pass gives 0 or 2
    assert kept.mean() == pytest.approx(0.5, abs=0.02) and kept.std() == pytest.approx(
        0.1, abs=0.02
    )
    np.testing.assert_allclose(found["std"], 2 * np.sqrt(kept * (1 - kept)), 1e-5)
    assert np.unique(found["last"]).tolist() == [0, 2]


def test_a_seed_gives_each_call_the_numbers_of_a_new_graph(load_text, monkeypatch):
    model, x = load_text(mirror([50], DROPOUT.format(7))), np.ones((3, 50), "f4")
    expected = F.dropout(nn.NdArray.from_numpy_array(x), 0.5, 7).data
    np.testing.assert_array_equal(model(x), expected)
    monkeypatch.setattr(helpers, "load_all", None)
    np.testing.assert_array_equal(model(x[:2]), expected[:2])


def test_integers_keep_their_type_between_functions(load_built):
    def build(x):
        places = F.max(x, 1, only_index=True)
        return F.bit_shift(places, places) + 0.5

    assert load_built(build, (2, 4))([[0, 1, 0, 0], [0, 0, 0, 1]]).tolist() == [2.5, 24.5]


def test_generators_draw_for_each_call(load_text):
    feed = Workshop.FEED.replace('"Constant" multiplier: 0', '"Uniform" multiplier: 3')
    model = load_text(Workshop.NETWORK, WEIGHT, executor("E", "fit", feed))
    first, second = (model(np.ones((2000, 1))) for _ in range(2))
    assert -1 <= first.min() < -0.9 and 4.9 < first.max() <= 5 and (first != second).any()


@pytest.mark.parametrize("last", [F.identity, selected])
def test_no_global_state_is_read_or_changed(load_built, last):
    def streams():
        return [each.get_state()[1:3] for each in (random.prng, random.function_prng, np.random)]

    with nn.parameter_scope("", {}), nn.context_scope(nn.Context(["cpu:half"])), nn.no_grad():
        with nn.context_scope(nn.Context()):
            model = load_built(lambda x: last(F.dropout(x + 4096, 0.5)), (2, 50))
        before = streams()
        first, second = (model(np.ones((2, 50))) for _ in range(2))
        assert not nn.get_parameters(grad_only=False)
        assert nn.get_current_context().backend == ["cpu:half"]
    np.testing.assert_equal(streams(), before)
    assert first.max() == second.max() == 2 * 4097
    assert any(not np.array_equal(first, model(np.ones((2, 50)))) for _ in range(20))


def test_an_effect_lasts_for_one_call(load_built):
    def build(x):
        total = nn.parameter.get_parameter_or_create("total", (1, 3))
        return [F.assign(total, total + F.sum(x, 0, keepdims=True)), total * 1]

    def edit(model):
        model.parameters["total"] = SavedParameter(np.full((1, 3), 10, "f4"), False)
        model.proto.executor[0].num_evaluations = 3
        model.proto.executor[0].repeat_evaluation_type = "last"

    model = load_built(build, (2, 3), edit=edit)
    for rows in 2, 5, 2:
        np.testing.assert_equal(model(np.ones((rows, 3))), [[[10 + 3 * rows] * 3]] * 2)


def test_batch_statistics_change_nothing(load_built):
    model = load_built(lambda x: PF.batch_normalization(x, no_scale=True, no_bias=True), (4, 3))
    for x in noise(4, 3), noise(9, 3):
        np.testing.assert_allclose(model(x), (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5), 1e-4, 1e-5)


def test_weights_that_are_quantised_as_they_run_stay_as_stored(load_built):
    def build(x):
        return PF.inq_affine(x, 3, inq_iterations=(0,), selection_algorithm="largest_abs")

    def edit(model):
        model.parameters["inq_affine/I"] = SavedParameter(np.zeros((8, 3), "f4"), False)
        expected.append(run(model, {"x0": x})["y0"])

    x, expected = noise(2, 8), []
    model = load_built(build, (2, 8), edit=edit)
    np.testing.assert_allclose([model(x), model(x)], expected * 2, 1e-5)


def test_back_propagation_steers_the_next_pass(load_built):
    def build(x):
        direction = nn.parameter.get_parameter_or_create("direction", (1, 3))
        noise = F.vat_noise(direction, direction)
        return [noise, noise * x]

    def edit(model):
        (executor,) = model.proto.executor
        executor.loss_variable.add(variable_name=executor.output_variable.pop().variable_name)
        executor.need_back_propagation, executor.num_evaluations = True, 2
        executor.repeat_evaluation_type = "last"

    model = load_built(build, (1, 3), edit=edit, is_open=False)
    np.testing.assert_allclose(model([[3, 0, -4]]), [[0.6, 0, -0.8]], 1e-5)


def test_the_data_may_decide_a_size(load_built):
    def build(x):
        return F.bool_gather(x, F.greater_scalar(F.sum(x, 1), 0)) * 2

    model = load_built(build, (2, 3))
    assert model.outputs["y0"].shape == ("y0:0", "y0:1")
    for x in noise(9, 3), noise(4, 3, seed=2), -np.ones((2, 3)):
        np.testing.assert_array_equal(model(x), 2 * x[x.sum(1) > 0])


def test_every_function_gives_its_reference_s_results(use_tier, monkeypatch):
    use_tier("interpret")
    rows = {row.op: row for row in ROWS if all(each.dtype == "float32" for each in row.inputs)}
    assert len(rows) > 200
    for row in rows.values():
        monkeypatch.setattr(networks, "read_model", lambda path, row=row: model_of_row(row))
        model, arrays = nevel.load("m.nnp"), row.arrays()
        outputs = model.run({name: arrays[int(name[1:])] for name in model.inputs})
        for found, expected in zip(outputs.values(), row.expected(arrays), strict=True):
            np.testing.assert_allclose(found, expected, 2e-3, 2e-4, err_msg=row.id)
