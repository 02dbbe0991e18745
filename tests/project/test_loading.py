import io
import os
import types
from pathlib import Path

import numpy as np
import pytest

import nnabla as nn
import nnabla.solvers as S
from nevel.formats.model import read_model, write_model
from nevel.formats.parameters import SavedParameter
from nevel.formats.solver_state import SavedState
from nevel.training.distributed.current import process
from nnabla.utils.load import base_load, link_components, load, restore_optimizer_state
from nnabla.utils.save import save

EXECUTOR = """executor { name: "run" network_name: "Main"
  data_variable { variable_name: "x" data_name: "x" }
  output_variable { variable_name: "line" data_name: "y'" } }"""
CONTEXT = 'global_config { default_context { backends: "%s:float" device_id: "99" } }'


@pytest.fixture(autouse=True)
def alone():
    context = nn.get_current_context()
    with nn.parameter_scope("", {}):
        yield
    nn.set_default_context(context)


@pytest.fixture
def text(shop):
    return shop.project(shop.optimizer(solver="lr_decay: 0.5"), shop.monitor(), EXECUTOR)


def trained(text, path, **options):
    """An .nnp whose weight is 5, and whose solver is Momentum after 4 steps."""
    text = text.replace('"Sgd" sgd_param {', '"Momentum" momentum_param { momentum: 0.5')
    model = read_model(io.StringIO(text), ".nntxt")
    model.parameters["w"] = SavedParameter(np.full((1, 1), 5, "f4"), True)
    model.states["Optimizer"] = {"w": SavedState(4, {"m": np.full((1, 1), 7, "f4")})}
    write_model(path, model, **options)
    return path


def weight():
    return nn.get_parameters()["w"].d.item()


def test_a_loop_over_the_parts_trains_as_numpy_does(shop, text, caplog):
    info = load(io.StringIO(text))
    assert "no values for 'w'" in caplog.text
    assert (info.training_config.max_epoch, info.training_config.monitor_interval) == (2, 10)
    optimizer, w = info.optimizers["Optimizer"], 1.0
    with optimizer.data_iterators["Training"]() as batches:
        for i in range(3):
            data = dict(zip(batches.variables, batches.next(), strict=True))
            for variable, name in optimizer.dataset_assign.items():
                variable.variable_instance.d = data[name]
            for variable, generate in optimizer.generator_assign.items():
                variable.variable_instance.d = generate(variable.variable_instance.shape)
            optimizer.solver.zero_grad()
            optimizer.target.forward(clear_no_need_grad=True)
            optimizer.target.backward(clear_buffer=True)
            optimizer.solver.set_learning_rate(optimizer.scheduler.get_learning_rate(i))
            optimizer.solver.update()
            x = shop.X[2 * i : 2 * i + 2]
            w -= 0.1 * 0.5**i * np.sum(2 * (w - 3) * x * x)
    assert weight() == pytest.approx(w)
    info.monitors["valid_error"].target.forward(clear_buffer=True)
    (loss,) = info.monitors["valid_error"].monitor_variables
    assert loss.variable_instance.d.ravel() == pytest.approx(((w - 3) * x) ** 2, rel=1e-4)


def test_files_merge_in_order_and_run_at_another_batch_size(text):
    Path("net.nntxt").write_text(text)
    for name, value in ("a.h5", 2), ("b.protobuf", 4):
        nn.save_parameters(name, {"w": nn.Variable.from_numpy_array(np.full((1, 1), value, "f4"))})
    executor = load(["net.nntxt", "a.h5", "b.protobuf"], batch_size=3).executors["run"]
    ((x, name),), ((y, label),) = executor.dataset_assign.items(), executor.output_assign.items()
    x.variable_instance.d = [[1], [2], [3]]
    executor.forward_target.forward(clear_buffer=True)
    assert (name, label, y.variable_instance.d.tolist()) == ("x", ["", "y'"], [[4], [8], [12]])


@pytest.mark.parametrize("form", [".h5", ".protobuf"])
def test_solver_state_comes_back_from_either_form(text, form):
    info = load(trained(text, "m.nnp", state_format=form))
    state = info.optimizers["Optimizer"].solver.get_states()["w"]
    assert (weight(), state.t, state.pstate["m"].d.item()) == (5, 4, 7)


def test_the_options_choose_what_is_read(text):
    path = trained(text, "m.nnp")
    info = load(path, prepare_data_iterator=False, exclude_parameter=True)
    assert (weight(), info.datasets["Training"].data_iterator) == (1, None)
    earlier = info.optimizers["Optimizer"].parameters["w"]
    assert not load(path, parameter_only=True).networks
    assert weight() == earlier.d == 5


def test_the_two_halves_make_a_load(text):
    info = base_load(trained(text, "m.nnp"))
    assert info.optimizers["Optimizer"].network is None
    link_components(info)
    assert info.optimizers["Optimizer"].solver.get_states()["w"].t == 4


def test_solvers_are_saved_without_a_network(tmp_path):
    (solver := S.Adam()).set_parameters({"w": nn.Variable((2,), need_grad=True)})
    solver.get_states()["w"].pstate["mean"].d = [3, 4]
    path = tmp_path / "s.nnp"
    save(path, {"optimizers": [{"name": "o", "solver": solver}]}, include_solver_state=True)
    optimizer = base_load(path).optimizers["o"]
    optimizer.solver.set_parameters({"w": nn.Variable((2,), need_grad=True)})
    restore_optimizer_state(optimizer)
    assert optimizer.solver.get_states()["w"].pstate["mean"].d.tolist() == [3, 4]


def test_a_frozen_parameter_gets_no_gradient_unless_another_optimizer_trains_it(shop):
    frozen, live = shop.optimizer("frozen", multiplier=0), shop.optimizer("live")
    for parts, wanted in ((frozen,), False), ((live, frozen), True):
        info = load(io.StringIO(shop.project(*parts)))
        assert info.networks["Main"].parameters["w"].variable_instance.need_grad == wanted
        assert not info.optimizers["frozen"].solver.get_parameters()


def test_the_context_becomes_the_default_or_falls_back_with_one_warning(text, caplog, no_gpu):
    assert load(io.StringIO(CONTEXT % "cpu" + text)).default_context.device_id == "99"
    assert nn.get_current_context().device_id == "99"
    caplog.clear()
    context = load(io.StringIO(CONTEXT % "cudnn" + text)).global_config.default_context
    assert context.backend == ["cpu:float"]
    assert ["so the CPU is used" in line for line in caplog.messages] == [True]


def test_under_a_communicator_the_device_is_the_local_rank(text, monkeypatch):
    monkeypatch.setattr(process, "communicator", types.SimpleNamespace(local_rank=2, size=4))
    assert load(io.StringIO(CONTEXT % "cpu" + text)).default_context.device_id == "2"


def test_under_a_communicator_an_iteration_takes_a_batch_on_each_rank(shop, monkeypatch):
    monkeypatch.setattr(process, "communicator", types.SimpleNamespace(local_rank=0, size=4))
    declared = shop.optimizer(
        rate=1, solver="lr_decay: 0.5 lr_decay_interval: 40", more="start_iter: 41 end_iter: 80"
    )
    (optimizer,) = load(io.StringIO(shop.project(declared))).optimizers.values()
    assert (optimizer.start_iter, optimizer.end_iter) == (11, 20)  # as in nnabla
    assert [optimizer.scheduler.get_learning_rate(i) for i in (9, 10)] == [1, 0.5]


def test_a_shared_cache_is_not_rewritten_under_a_reader(shop, text):
    fields = 'uri: "train.csv" cache_dir: "c" create_cache_explicitly: true overwrite_cache: true'
    text = text.replace('uri: "train.csv"', f"{fields} shuffle: true")
    datasets = load(io.StringIO(text.replace('uri: "valid.csv"', fields))).datasets
    with datasets["Training"].data_iterator():
        before = {path: path.read_bytes() for path in Path("c").iterdir()}
        datasets["Validation"].data_iterator().close()
    assert {path: path.read_bytes() for path in Path("c").iterdir()} == before


@pytest.mark.parametrize("explicit", [True, False])
def test_a_cache_is_made_on_first_use_and_then_stands_for_the_csv(shop, text, explicit):
    fields = f'"train.csv" cache_dir: "b.cache" create_cache_explicitly: {explicit}'
    info = load(io.StringIO(text.replace('"train.csv"', fields)))
    assert not os.path.exists("b.cache")
    info.datasets["Training"].data_iterator().close()
    os.remove("train.csv")
    with info.datasets["Training"].data_iterator() as batches:
        assert batches.next()[0].ravel().tolist() == shop.X[:2].tolist()


@pytest.mark.parametrize("explicit", [True, False])
def test_a_cache_on_another_machine_s_drive_is_passed_over(shop, text, explicit):
    drive = next(letter for letter in "QRSTUV" if not os.path.exists(f"{letter}:/"))
    fields = f'"train.csv" cache_dir: "{drive}:/a/b.cache" create_cache_explicitly: {explicit}'
    info, before = load(io.StringIO(text.replace('"train.csv"', fields))), sorted(os.listdir())
    with info.datasets["Training"].data_iterator() as batches:
        assert batches.next()[0].ravel().tolist() == shop.X[:2].tolist()
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"run" network_name: "Main"', '"run" network_name: "M"', "executor 'run'.*no network 'M'"),
        ('variable_name: "line"', 'variable_name: "l"', "executor 'run'.*no variable 'l'"),
        ('dataset_name: "Validation"', 'dataset_name: "V"', "monitor 'valid_error'.*dataset 'V'"),
        ('loss_variable { variable_name: "loss" }', "", "optimizer 'Optimizer'.*no loss_variable"),
        ("lr_decay: 0.5", 'lr_scheduler_type: "Custom"', "optimizer 'Optimizer'.*'Custom'"),
        ('type: "Add2"', 'type: "Add9"', "network 'Main', function 'fit'.*'Add9'"),
    ],
)
def test_a_fault_names_its_place_and_changes_nothing(text, old, new, message):
    path = trained(CONTEXT % "cpu" + text.replace(old, new), "m.nnp")
    for before in {}, {"w": nn.Variable.from_numpy_array(np.zeros((1, 1), "f4"))}:
        with nn.parameter_scope("", dict(before)):
            with pytest.raises(ValueError, match=f"m.nnp: {message}"):
                load(path)
            assert [each.d for each in nn.get_parameters(grad_only=False).values()] == [0] * len(
                before
            )
    assert nn.get_current_context().device_id != "99"


@pytest.mark.shared
def test_every_public_model_loads_without_touching_its_datasets(shop, shared):
    models = sorted((shared / "public").rglob("*.nnp"))
    assert len(models) >= 15
    for model in models:
        nn.clear_parameters()
        assert load(model).executors
    assert sorted(os.listdir()) == ["train.csv", "valid.csv"]


@pytest.mark.shared
@pytest.mark.oracle
def test_a_project_with_loops_starts_as_it_does_in_nnabla(shared, oracle, tmp_path):
    project = shared / "projects/series/net.nntxt"
    oracle(
        "import nnabla as nn; from nnabla.utils.load import load;"
        f"load({str(project)!r}); nn.save_parameters('theirs.h5')"
    )
    load(project)
    theirs = read_model(tmp_path / "theirs.h5").parameters
    assert list(nn.get_parameters()) == list(theirs)
    for name, parameter in nn.get_parameters().items():
        np.testing.assert_allclose(parameter.d, theirs[name].array, rtol=1e-6)
