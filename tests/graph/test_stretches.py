"""When stretches are planned, how far one plan reaches, and static graphs that run in them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.engine.patterns import Pattern
from nevel.graph import plan_at_once, plan_of, restless, schedule
from nevel.graph.stretches import cutting, families
from tests.graph.random_graphs import Graph, run_program
from tests.graph.random_programs import Doubling
from tests.graph.test_plans import assert_alike


@pytest.fixture
def run_both(use_tier, monkeypatch):
    """Runs a generator on the interpreter and with the usual waits. Gives the plans after each."""
    waits = schedule.INTERPRETED_RUNS, families.INTERPRETED_PASSES, families.PLANNING

    def run(steps, tier="numpy"):
        found, plans = [], []
        for name in "interpret", tier:
            use_tier(name)
            monkeypatch.setattr(schedule, "INTERPRETED_RUNS", waits[0])
            monkeypatch.setattr(families, "INTERPRETED_PASSES", waits[1])
            monkeypatch.setattr(families, "PLANNING", waits[2])
            nn.seed(1)
            found.append([])
            plans.clear()
            with nn.parameter_scope("", {}):
                for loss in steps(np.random.RandomState(0)):
                    parameters = nn.get_parameters().values()
                    for parameter in parameters:
                        parameter.grad.zero()
                    loss.backward(clear_buffer=True)
                    found[-1] += loss.d.copy(), *(parameter.g.copy() for parameter in parameters)
                    for parameter in parameters:
                        parameter.d -= 0.1 * parameter.g
                    plans.append(families.memory.plans)
        for number, (expected, got) in enumerate(zip(*found, strict=True)):
            assert_alike(got, expected, f"array {number}")
        return plans

    return run


def random(rng, *shape):
    return nn.Variable.from_numpy_array(rng.uniform(-1, 1, shape).astype(np.float32))


def test_a_new_length_and_batch_size_need_no_new_plan(run_both):
    def steps(rng):
        settling = (3, 7), (5, 9), (4, 5), (2, 11), (7, 6), (6, 13), (9, 20), (1, 8), (8, 33)
        for batch, length in *settling, (10, 3), (11, 14), (12, 27), (1, 40), (13, 16), (14, 21):
            x, h = random(rng, batch, length, 3), random(rng, batch, 4)
            with nn.auto_forward():
                for turn in range(length):
                    h = F.tanh(PF.affine(F.concatenate(x[:, turn], h), 4)) + F.dropout(h) * 0.25
                loss = F.mean(h * h)
            yield loss

    plans = run_both(steps, "native")
    assert plans[1] == 0 < plans[2] <= plans[8] == plans[-1]


@pytest.mark.parametrize(
    ("batch", "by_layer", "turns"),
    [(2, False, [4, 4, 1, 1, 1]), (2, True, [1] * 11), (cutting.SMALL_TURN, False, [1] * 11)],
)
def test_only_small_turns_are_joined(batch, by_layer, turns):
    h, nodes = nn.Variable((batch, 3)), []
    w = nn.Variable((3, 3), need_grad=True)
    for _ in range(11):
        nodes.append((h := F.affine(h, w)).parent)
    stretches = cutting.cut(nodes, by_layer)
    assert [len(each.nodes) for each in stretches] == turns
    assert [node for each in stretches for node in each.nodes] == nodes


def test_a_scalar_that_changes_needs_no_new_plan(run_both):
    def steps(rng):
        for step in range(1, 7):
            with nn.auto_forward():
                y = PF.affine(random(rng, 2, 3), 4)
                loss = F.mean((0.1 * step - y) * (1 / step) + 2 / (y * y + step) + step / F.exp(y))
            yield loss

    assert run_both(steps) == [0, 0, 2, 2, 2, 2]


def test_images_stay_in_their_layout_from_pass_to_pass(run_both):
    def steps(rng):
        for _ in range(4):
            with nn.auto_forward():
                h = F.tanh(PF.convolution(random(rng, 2, 3, 5, 4), 4, (3, 3), pad=(1, 1), name="a"))
                loss = F.mean(F.sin(PF.convolution(h, 2, (1, 1), name="b")))
            yield loss

    assert run_both(steps, "native") == [0, 0, 2, 2]


def test_structures_that_never_settle_are_soon_left_to_the_interpreter(run_both, monkeypatch):
    monkeypatch.setattr(families, "TRUSTED_PLANS", 4)

    def steps(rng):
        for depth in np.repeat(range(5, 11), 3):
            with nn.auto_forward():
                h = PF.affine(random(rng, 2, 3), 3)
                for _ in range(depth):
                    h = F.sin(h)
            yield h

    plans = run_both(steps)
    assert 0 < plans[5] == plans[-1]


@pytest.mark.parametrize("anew", [False, True])
def test_a_static_graph_whose_shapes_keep_changing_shares_its_plans(run_both, monkeypatch, anew):
    monkeypatch.setattr(restless, "SETTLING_RUNS", 6)
    roots = []

    def steps(rng):
        x = loss = None
        for batch in 2, 3, 4, 5, 6, 7, 8, 9:
            if anew or x is None:
                x = nn.Variable((batch, 3))
                loss = F.mean(F.tanh(PF.affine(x, 4)))
            x.reset_shape((batch, 3), force=True)
            for _ in range(3 if batch < 9 else 9):
                x.d = random(rng, batch, 3).d
                loss.forward(clear_no_need_grad=True)
                roots.append(plan_of(loss) is not None)
                yield loss

    plans = run_both(steps)
    assert 0 < plans[14] == plans[-1]
    assert roots[-30:] == [False, False, True] * 2 + [False] * 22 + [True] * 2


@pytest.mark.parametrize("at_once", [False, True])
def test_a_python_function_is_a_step_between_two_stretches(run_both, at_once):
    def steps(rng):
        x = random(rng, 2, 3)
        h = Doubling()(F.tanh(PF.affine(x, 4, name="a")) + 1)
        loss = F.mean(F.sin(PF.affine(h, 2, name="b")))
        if at_once:
            plan_at_once(loss)
        for _ in range(4):
            x.d = random(rng, 2, 3).d
            loss.forward(clear_no_need_grad=True)
            yield loss

    assert run_both(steps) == ([4, 4, 4, 4] if at_once else [0, 0, 4, 4])


@pytest.mark.parametrize("seed", range(200, 205))
def test_a_static_program_reads_the_same_from_stretches(use_tier, monkeypatch, seed):
    monkeypatch.setattr(Graph, "ANY", (*Graph.ANY, *[lambda _, x: Doubling()(x)] * 2))
    monkeypatch.setattr(schedule.explaining, "obstacle", lambda nodes: "this is a test")
    use_tier("interpret")
    expected, _ = run_program(seed)
    use_tier("numpy")
    found, _ = run_program(seed)
    assert families.memory.plans
    for label in expected:
        assert_alike(found[label], expected[label], label)


def test_packed_weights_follow_every_change(use_tier):
    use_tier("native")
    rng = np.random.RandomState(0)
    x, w = random(rng, 20, 70), random(rng, 70, 70)
    w.data.storage.steady = True

    def check():
        with nn.auto_forward():
            assert_allclose(F.affine(x, w).d, x.d @ w.data.get_data("r"), atol=1e-4)

    check()
    w.d = random(rng, 70, 70).d
    check()
    view = w.d
    for _ in range(2):
        view *= 2
        check()


@pytest.mark.parametrize(
    ("examples", "fitting", "other"),
    [
        ([(8, 5, 6), (8, 9, 10), (8, 2, 3)], (8, 70, 71), (8, 70, 72)),
        ([(2, 8), (3, 12)], (10, 40), (10, 41)),
        ([(0, 1, 5), (1, 2, 7), (2, 3, 4)], (9, 10, 1), (9, 11, 1)),
        ([(4, 4)], (4, 4), (5, 5)),
    ],
)
def test_a_pattern_keeps_what_its_examples_have_in_common(examples, fitting, other):
    pattern = Pattern(examples)
    for numbers in *examples, fitting:
        values = pattern.values_in(numbers)
        assert all(value > 0 for value in values)
        assert tuple(pattern.filled(values)) == numbers
    assert pattern.values_in(other) is None
