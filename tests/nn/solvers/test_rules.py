import inspect
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnabla as nn
import nnabla.solvers as S
from nnabla.ext_utils import get_extension_context
from tests.engine.array.elsewhere import Elsewhere
from tests.nn.solvers import reference

# From nnabla 1.39: the weight 1 after two default steps, with gradients 0.5 and -0.25.
RECORDED = {
    "Sgd": 0.99975,
    "Momentum": 0.9993,
    "Nesterov": 0.99912,
    "SgdW": 0.9991,
    "Adam": 0.9987337,
    "AdamW": 0.9985338,
    "AMSGRAD": 0.9957058,
    "Adamax": 0.9975786,
    "Adagrad": 0.9944721,
    "RMSprop": 0.9983122,
    "RMSpropGraves": 0.9993362,
    "Adadelta": 0.9984146,
    "AdaBound": 0.9987337,
    "AMSBound": 0.9957058,
    "AdaBelief": 0.9986052,
    "Lars": 0.9999991,
    "Lamb": 0.998001,
    "Lion": 1.0,
}

# Settings under which every term of a rule matters within a few steps.
BETAS = {"beta1": 0.8, "beta2": 0.7, "eps": 0.01}
BOUNDS = {**BETAS, "final_lr": 0.05, "gamma": 0.9}
CASES = [
    ("Sgd", {}),
    ("Momentum", {"momentum": 0.7}),
    ("Nesterov", {"momentum": 0.7}),
    ("SgdW", {"momentum": 0.7, "wd": 0.03}),
    ("Lion", {"beta1": 0.8, "beta2": 0.6}),
    ("Adagrad", {"eps": 0.1}),
    ("RMSprop", {"decay": 0.7, "eps": 0.1}),
    ("RMSpropGraves", {"decay": 0.7, "momentum": 0.6, "eps": 0.1}),
    ("Adadelta", {"decay": 0.7, "eps": 0.1}),
    ("Adam", BETAS),
    ("AdamW", {**BETAS, "wd": 0.03}),
    ("Adamax", BETAS),
    ("AMSGRAD", BETAS),
    ("AMSGRAD", {**BETAS, "bias_correction": True}),
    ("AdaBound", BOUNDS),
    ("AMSBound", BOUNDS),
    ("AMSBound", {**BOUNDS, "bias_correction": True}),
    ("AdaBelief", {**BETAS, "wd": 0.03}),
    ("AdaBelief", {**BETAS, "wd": 0.03, "weight_decouple": True, "amsgrad": True}),
    ("AdaBelief", {"beta2": 0.9, "weight_decouple": True, "fixed_decay": True, "rectify": True}),
    ("Lars", {"momentum": 0.7, "coefficient": 0.5}),
    ("Lamb", {**BETAS, "gamma_l": 0.5}),
    ("Lamb", {**BETAS, "gamma_u": 1000, "bias_correction": True}),
]
RATE = 0.1


def problem():
    """Weights by name, and steps of a rate, their gradients and a decay."""
    rng = np.random.RandomState(0)
    weights = {"long": rng.randn(3, 3001), "one": rng.randn(), "zero": np.zeros(5)}
    weights = {key: np.asarray(weight) for key, weight in weights.items()}
    steps = [
        (RATE / t, {k: rng.randn(*w.shape) for k, w in weights.items()}, (None, 0.02, 0)[t % 3])
        for t in range(1, 9)
    ]
    return weights, steps


def trained(name, settings):
    weights, steps = problem()
    variables = {key: nn.Variable.from_numpy_array(w) for key, w in weights.items()}
    solver = getattr(S, name)(RATE, **settings)
    solver.set_parameters(variables)
    for rate, grads, decay in steps:
        for key, grad in grads.items():
            variables[key].g = np.float32(grad)[...]
        solver.set_learning_rate(rate)
        if decay is not None:
            solver.weight_decay(decay)
        solver.update()
    return solver


def check_against_numpy(name, settings):
    solver, (weights, steps) = trained(name, settings), problem()
    for key, variable in solver.get_parameters().items():
        own = [(rate, grads[key], decay) for rate, grads, decay in steps]
        assert_allclose(variable.d, reference.train(name, solver.info, weights[key], own), 0, 2e-5)


def stepped(solver, weight, *grads):
    variable = nn.Variable.from_numpy_array(np.float32([weight]))
    solver.set_parameters({"w": variable})
    for grad in grads:
        variable.g = np.float32([grad])
        solver.update()
    return variable.d.item()


@pytest.fixture(params=["numpy", "native"])
def fused(request, use_tier):
    use_tier(request.param)


def test_every_solver_has_its_cases():
    assert {name for name, _ in CASES} == set(S.REGISTRY) >= set(RECORDED)


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_steps_with_decay_and_a_changing_rate(fused, name, settings):
    check_against_numpy(name, settings)


@pytest.mark.torch
@pytest.mark.parametrize(("name", "settings"), CASES)
def test_steps_on_the_back_end_for_gpus(name, settings):
    with nn.context_scope(Elsewhere()):
        check_against_numpy(name, settings)


@pytest.mark.cuda
@pytest.mark.parametrize(("name", "settings"), CASES)
def test_steps_on_a_gpu(name, settings):
    with nn.context_scope(get_extension_context("cudnn")):
        check_against_numpy(name, settings)


@pytest.mark.parametrize(("name", "recorded"), RECORDED.items())
def test_two_default_steps_give_what_nnabla_gives(fused, name, recorded):
    assert stepped(getattr(S, name)(), 1, 0.5, -0.25) == pytest.approx(recorded, abs=2e-7)


def test_where_the_rules_differ_from_pytorch(fused):
    assert stepped(S.Adam(1, eps=1e-3), 0, 1e-3) == pytest.approx(-0.0306532, abs=1e-6)
    assert stepped(S.AdamW(1e-3, wd=0.1), 1, 0) == pytest.approx(0.9)
    stepped(momentum := S.Momentum(1), 0, 1)
    momentum.set_learning_rate(0.1)
    momentum.update()
    assert momentum.get_parameters()["w"].d == pytest.approx(-2)


def test_the_upper_bound_of_amsbound_shrinks(fused):
    for kind in S.AMSBound, S.AdaBound:
        assert stepped(kind(10, gamma=1), 0, 1, 1) == pytest.approx(-0.0485)
    assert stepped(S.AdaBound(gamma=0), 1, 0.5, -0.25) == pytest.approx(RECORDED["Adam"])


@pytest.mark.parametrize(
    ("weight", "grad", "recorded"), [(0.05, 1, -0.95), (1, 0.05, 0.6666666), (1, 0.11, 0)]
)
def test_lars_with_norms_near_eps(fused, weight, grad, recorded):
    lars = S.Lars(1, coefficient=1, eps=0.1)
    assert stepped(lars, weight, grad) == pytest.approx(recorded, abs=1e-6)


def test_lamb_with_a_direction_shorter_than_eps(fused):
    assert stepped(S.Lamb(1, eps=0.5), 3, 1) == pytest.approx(2.8118966)


@pytest.mark.parametrize("name", RECORDED)
def test_an_empty_parameter_and_a_gradient_of_zeros_do_no_harm(fused, name):
    solver, weight = getattr(S, name)(), nn.Variable.from_numpy_array(np.float32([1, 0]))
    solver.set_parameters({"first": nn.Variable((0,)), "w": weight, "last": nn.Variable((2, 0))})
    solver.weight_decay(0)
    solver.clip_grad_by_norm(1)
    solver.update()
    assert weight.d.tolist() == [1, 0]


@pytest.mark.oracle
def test_nnabla_takes_the_same_steps_and_states_travel_both_ways(oracle, tmp_path):
    cases = [(name, settings) for name, settings in CASES if name in RECORDED.keys() - {"AMSBound"}]
    solvers = [trained(*case) for case in cases]
    for number, solver in enumerate(solvers):
        solver.save_states(tmp_path / f"ours{number}.h5")
    script = f"""
import json, numpy as np, nnabla as nn, nnabla.solvers as S
RATE = {RATE}
{inspect.getsource(problem)}
{inspect.getsource(trained)}
results = []
for number, case in enumerate({cases}):
    solver = trained(*case)
    solver.save_states(f"theirs{{number}}.h5")
    solver.load_states(f"ours{{number}}.h5")
    solver.update()
    weights = {{key: each.d.tolist() for key, each in solver.get_parameters().items()}}
    results.append([solver.weight_decay_is_fused(), weights])
json.dump(results, open("results.json", "w"))
"""
    oracle(script)
    results = json.loads((tmp_path / "results.json").read_text())
    for number, (solver, (is_fused, weights)) in enumerate(zip(solvers, results, strict=True)):
        solver.load_states(tmp_path / f"theirs{number}.h5")
        solver.update()
        assert solver.weight_decay_is_fused() == is_fused
        for key, variable in solver.get_parameters().items():
            if (solver.name, key) == ("Lamb", "zero"):  # nnabla never moves it
                continue
            assert_allclose(variable.d, weights[key], 0, 1e-5, err_msg=f"{cases[number]} {key}")


def _after(steps, solver, start, gradient):
    w = nn.Variable.from_numpy_array(np.float32(start), need_grad=True)
    solver.set_parameters({"w": w})
    for _ in range(steps):
        w.g = np.float32(gradient)
        solver.update()
    return w.d


@pytest.mark.parametrize("name", RECORDED)
def test_a_weight_that_starts_at_zero_is_trained(name):
    assert (np.sign(_after(2, getattr(S, name)(), [0, 0], [1, -1])) == [-1, 1]).all()


def test_a_large_steady_gradient_has_no_negative_variance():
    gradient = np.random.RandomState(0).uniform(100, 1000, 64)
    assert (_after(100, S.RMSpropGraves(decay=0.7), np.zeros(64), gradient) < 0).all()


@pytest.mark.parametrize("eps", [0, 1e-30, 1e-12, 1e-8])
@pytest.mark.parametrize("name", ["Adamax", "Adam", "AMSGRAD", "RMSprop"])
def test_an_idle_weight_comes_to_rest_whatever_its_eps(fused, name, eps):
    settings = {"decay": 0.85} if name == "RMSprop" else {"beta1": 0.5, "beta2": 0.85}
    solver, grads = getattr(S, name)(RATE, eps=eps, **settings), [0.5] + [0] * 500
    steps = [(RATE, np.float64([grad]), None) for grad in grads]
    expected = reference.train(name, solver.info, np.zeros(1), steps)
    assert stepped(solver, 0, *grads) == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_an_idle_state_keeps_its_sign_and_never_becomes_subnormal(fused, name, settings):
    solver, grad = getattr(S, name)(RATE, **settings), np.float32([0.5, -0.5, 0, np.nan])
    weight = nn.Variable.from_numpy_array(np.zeros(4, np.float32), grad)
    solver.set_parameters({"w": weight})
    solver.update()
    slots = solver.get_states()["w"].pstate.values()
    weight.g = np.zeros(4, np.float32)
    solver.update()
    signs = [np.sign(slot.d) for slot in slots]
    for _ in range(400):
        solver.update()
    for slot, sign in zip(slots, signs, strict=True):
        assert not (abs(slot.d[slot.d != 0]) < np.finfo(np.float32).smallest_normal).any()
        assert np.isnan(slot.d[3])
        np.testing.assert_array_equal(np.sign(slot.d), sign)
