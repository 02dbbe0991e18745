"""Loops with carried state, against the same loops unrolled in NumPy."""

import functools
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.base.random import function_prng
from nevel.engine.actions import Load, Repeat, Store, uses_of
from nevel.engine.formula import FLOAT
from nevel.engine.gradients import backward
from nevel.engine.graphs import Graph
from nevel.engine.native.strands import Strands
from nevel.engine.primitives import MatMul
from nevel.engine.program import Program
from nevel.engine.scan import Scan, scan
from nevel.engine.sizes import is_open
from nevel.engine.values import Writer, writer
from nevel.engine.vocabulary import zeros
from nevel.graph import plan_at_once, plan_of
from tests.engine.guarded import TILINGS
from tests.engine.random_loops import BODIES, check_loop
from tests.engine.random_primitives import by_kernels, program_of
from tests.engine.test_kernels import python
from tests.engine.test_primitives import by_numpy, each_back_end, graph_of


@pytest.mark.parametrize("seed", range(60))
def test_random_loops_and_three_of_their_derivatives(seed):
    check_loop(by_numpy, seed, orders=3)


@pytest.mark.parametrize("seed", range(len(BODIES)))
def test_kernels_of_random_loops_and_of_two_derivatives(seed):
    check_loop(by_kernels, seed, orders=2)


@pytest.mark.parametrize("seed", range(len(BODIES), 2 * len(BODIES)))
def test_batches_that_could_be_cut_into_strands(seed):
    check_loop(by_kernels, seed, rows=16)


@pytest.mark.parametrize("tiling", TILINGS)
def test_random_loops_behind_guard_pages(tiling):
    first = 100 * (1 + list(TILINGS).index(tiling))
    done = python("-m", "tests.engine.random_loops", tiling, str(first), str(len(BODIES)))
    assert done.returncode == 0, done.stdout + done.stderr


@each_back_end
def test_a_carry_may_be_an_integer(run):
    def function(x):
        def loop(x):
            start = zeros((), int), zeros(())
            return scan(lambda n, total, x: (n + 1, total + n * x), start, [x], reverse=True)[0]

        return *loop(x), *backward(Graph(loop, [x.type]), [x], [None, zeros(()) + 1], [0])

    x = np.float32([5, 7, 11, 13])
    count, total, dx = run(graph_of(function, [x]), [x])
    assert (count, total) == (4, 15 + 14 + 11)
    assert_array_equal(dx, [3, 2, 1, 0])


def test_a_loop_within_a_loop():
    def function(x):
        def row(total, xs):
            return scan(lambda total, x: total * 0.5 + x, [total], [xs])[0]

        return scan(row, [zeros(())], [x])[0]

    def both(x):
        return *function(x), *backward(Graph(function, [x.type]), [x], [zeros(()) + 1], [0])

    x, shares = np.float32(np.arange(6).reshape(2, 3)), 0.5 ** np.arange(6)[::-1].reshape(2, 3)
    total, dx = by_numpy(graph_of(both, [x]), [x])
    assert_allclose(total, np.vdot(x, shares))
    assert_allclose(dx, shares)


def recurrence(h, x, w):
    def cell(h, x, w):
        total = x + h @ w
        return total.tanh(), total

    return scan(cell, [h], [x], [w.mT])[0]


def types_for(length, rows=3, width=20):
    return [(shape, FLOAT) for shape in [(rows, width), (length, rows, width), (width, width)]]


def planned(*sizes):
    with Writer() as w:
        xs = [w.emit(Load(i, steady=i == 2), [], *x) for i, x in enumerate(types_for(*sizes))]
        w.emit_all(Store(3), recurrence(*xs), [])
    return Program(w.steps, backward_repeats=False)


def test_the_length_changes_neither_the_steps_nor_the_kernels(use_tier):
    use_tier("native")
    short, long = ([u.kernel for s in planned(n).steps for u in uses_of(s)] for n in (2, 10**6))
    assert short and short == long
    assert planned(1000).multiplications == 1000 * 3 * 20 * 20


def test_weights_are_packed_once_and_unread_results_are_not_kept(use_tier):
    use_tier("native")
    (loop,) = (step for step in planned(50).steps if isinstance(step.action, Repeat))
    assert [x.step.steady and bool(uses_of(x.step)) for x in loop.inputs] == [False, False, True]
    assert [y.shape for y in loop.outputs if y.size > 3 * 20] == [(51, 3, 20)]


def strands_in(program):
    kernels = (use.kernel for step in program.steps for use in uses_of(step))
    return [kernel.strands for kernel in kernels if isinstance(kernel, Strands)]


@pytest.mark.parametrize(
    ("rows", "width", "strands"),
    [(1, 20, []), (2, 20, [2]), (18, 20, [2]), (35, 20, [5]), (37, 20, []), (48, 600, [])],
)
def test_threads_share_out_the_rows_if_the_weights_stay_cached(use_tier, rows, width, strands):
    use_tier("native")
    program = planned(9, rows, width)
    assert strands_in(program) == strands
    assert program.multiplications == 9 * rows * width * width


@pytest.fixture
def own_parameters():
    with nn.parameter_scope("", {}):
        yield


@pytest.mark.parametrize("layer", [PF.rnn, PF.gru, PF.lstm])
def test_recurrent_layers_run_in_strands_both_ways(use_tier, own_parameters, layer):
    use_tier("native")
    states = [nn.Variable((1, 1, 24, 10))] * (2 if layer is PF.lstm else 1)
    y = layer(nn.Variable((5, 24, 7)), *states)[0]
    plan_at_once(y)
    y.forward(clear_no_need_grad=True)
    assert strands_in(plan_of(y).program) == [4, 4]


def test_a_body_too_large_for_a_strands_stack_runs_kernel_by_kernel(use_tier):
    def deep(h, x, w):
        return scan(
            lambda h, x, w: functools.reduce(operator.matmul, [w] * 14, h + x), [h], [x], [w]
        )[0]

    use_tier("native")
    rng, types = np.random.default_rng(0), types_for(2, 12)
    h, x, w = (np.float32(rng.normal(size=shape) / 5) for shape, _ in types)
    graph, power = Graph(deep, types), np.linalg.matrix_power(np.float64(w), 14)
    assert not strands_in(program_of(graph, True))
    assert_allclose(by_kernels(graph, [h, x, w])[0], ((h + x[0]) @ power + x[1]) @ power, 0, 1e-4)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_strands_serve_every_length(use_tier, own_parameters, monkeypatch, dropout):
    lengths, start = [], Strands.__init__

    def noting(kernel, first, turn, times, strands):
        lengths.extend([times] if strands > 1 else [])
        start(kernel, first, turn, times, strands)

    monkeypatch.setattr(Strands, "__init__", noting)

    def results(tier):
        use_tier(tier)
        rng, found = np.random.default_rng(0), []
        for length in 4, 9, 2, 7, 12, 3, 30, 5:
            x = nn.Variable.from_numpy_array(
                np.float32(rng.normal(size=(length, 12, 7))), None, True
            )
            with nn.auto_forward():
                function_prng.seed(length)
                h = F.constant(0.1, (2, 2, 12, 10))
                y, _ = PF.gru(x, h, num_layers=2, dropout=dropout, bidirectional=True)
                F.sum(y**2).backward(clear_buffer=True)
            found += x.g, np.copy(nn.get_parameters()["gru/bias"].g)
            nn.get_parameters()["gru/bias"].grad.zero()
        return found

    for found, expected in zip(results("native"), results("interpret"), strict=True):
        assert_allclose(found, expected, 1e-4, 1e-4)
    assert is_open(*lengths)


def test_the_gradient_of_a_matrix_is_one_product_after_the_loop():
    forward = Graph(recurrence, types_for(50))
    graph = Graph(lambda *xs: backward(forward, xs, xs[:1], [2])[2], types_for(50))
    *_, loop = (step.action for step in graph.steps if isinstance(step.action, Scan))
    (product,) = (step for step in graph.steps if step.action == MatMul())
    assert [x.shape for x in product.inputs] == [(20, 150), (150, 20)]
    assert [s.output.shape for s in loop.body.steps if s.action == MatMul()] == [(3, 20)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda h, x, w: scan(lambda h, x, w: h, [h], [x, w]), "one common length"),
        (lambda h, x, w: scan(lambda h, x: h, [h], [x[:0]]), "at least 1"),
        (lambda h, x, w: scan(lambda h, x: h[0], [h], [x]), "must start like"),
    ],
)
def test_loops_that_make_no_sense_are_refused(function, message):
    with pytest.raises(ValueError, match=message):
        Graph(function, types_for(4))


def test_the_verifier_finds_a_sequence_of_the_wrong_length():
    def function(h, x, w):
        loop = Scan(Graph(lambda h, x: h + x, [h.type] * 2), length=5, carries=1, sequences=1)
        return writer().emit_all(loop, [h, x], loop.types)

    with pytest.raises(AssertionError, match="the body takes other inputs"):
        Graph(function, types_for(4))


def test_gates_are_read_where_they_lie_and_their_gradients_are_not_summed(use_tier):
    use_tier("native")
    gated = Graph(lambda x: x[:, :20].tanh() * x[:, 20:], [((3, 40), FLOAT)])
    with Writer() as w:
        x = w.emit(Load(0), [], (3, 40))
        w.emit_all(Store(1), gated(x), [])
    steps = Program(w.steps, backward_repeats=False).steps
    assert sum(len(uses_of(step)) for step in steps) == 1
    gradient = Graph(lambda x: backward(gated, [x], gated(x), [0]), [x.type])
    assert gradient.outputs[0].step.action.tiles
