"""What one run of a table row cannot show: state, ties and mistakes."""

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
from nevel.base.errors import GraphError
from tests.variables import variable

# Recorded from nnabla 1.39.0: the weights at each pass, when 0.21 is added to all between passes.
STAGES = {
    "largest_abs": [
        [0.1, -0.7, 0.25, 1.3, -0.05, 0.9, 0.45],
        [0.31, -0.49, 0.25, 2, 0.16, 1, 0.5],
        [0.5, -0.28, 0.25, 2, 0.37, 1, 0.5],
        [0.5, -0.07, 0.25, 2, 0.58, 1, 0.5],
        [0.5, 0.25, 0.25, 2, 1, 1, 0.5],
    ],
    "random": [
        [0.1, -0.7, 0.25, 1.3, -0.05, 0.9, 0.45],
        [0.25, -0.49, 0.25, 2, 0.16, 1, 0.5],
        *[[0.25, -0.25, 0.25, 2, 0.25, 1, 0.5]] * 3,
    ],
}


@pytest.mark.parametrize("algorithm", STAGES)
def test_inq_fixes_weights_in_stages_and_holds_them(algorithm, tier):
    weight = variable([[0.1, -0.7, 0.3, 1.3, -0.05, 0.9, 0.45]])
    indicators = variable([[0, 0, 1, 0, 0, 0, 0]])
    y = F.inq_affine(variable([[1]]), weight, indicators, None, 1, 4, (1, 2, 4), algorithm, 3)
    for expected in STAGES[algorithm]:
        y.forward()
        np.testing.assert_allclose([y.d[0], weight.d[0]], [expected] * 2, atol=1e-6)
        weight.d += 0.21
    assert indicators.d.all()


def test_a_moving_range_moves_once_in_a_pass(tier):
    x, start, end = variable([-3, -0.4, 0.6, 4], need_grad=True), variable([-1]), variable([1.5])
    levels = variable([0]), variable([7])
    y = F.min_max_quantize(x, start, end, *levels, decay=0.5, x_min_max=True, ema=True)
    loss = y.apply(recompute=True) ** 2
    loss.forward(clear_no_need_grad=True)
    loss.backward()
    assert (start.d, end.d) == (-2, 2.75)
    np.testing.assert_allclose(x.g, np.array([0, -2, 2, 0]) * 4.75 / 7, rtol=1e-6)


def test_ties_and_zeros():
    def at_once(function, values, *args):
        return function(variable(values).data, *args).data.tolist()

    one, zero = variable([1]), variable([0])
    assert at_once(F.binary_tanh, [0]) == [-1]
    assert at_once(F.fixed_point_quantize, [-0.25, 0.25, 0.75], True, 3, 0.5) == [-0.5, 0.5, 1]
    assert at_once(F.pow2_quantize, [0, -0.0], True, False, 3, 1) == [0.25, 0.25]
    assert at_once(F.quantize_linear, [-0.5, 2.5], one, zero) == [-1, 3]
    assert at_once(F.quantize_linear, [-0.5, 2.5], one, zero, "HALF_TO_EVEN") == [0, 2]
    assert at_once(F.quantize_linear, [-4e4], one, zero, "HALF_TO_EVEN", True, np.int16) == [-32767]
    assert at_once(F.prune, range(1, 12), 0.7).count(0) == 7


@pytest.mark.parametrize(("function", "shapes", "args", "message"), [
    (F.fixed_point_quantize, [(2,)], {"n": 1}, "with sign=True must be from 2"),
    (F.fixed_point_quantize, [(2,)], {"delta": 0}, "`delta` is 0"),
    (F.pow2_quantize, [(2,)], {"n": 2}, "with_zero=True must be from 3"),
    (F.prune, [(2,)], {"rate": 1.5}, "`rate` is 1.5"),
    (F.quantize_linear, [(2, 3), (3,), (1, 1)], {}, "`scale` has shape"),
    (F.quantize_linear, [(2,)] * 3, {"dtype": np.float32}, "`dtype`"),
    (F.quantize_linear, [(2,)] * 3, {"round_mode": "UP"}, "`round_mode` is 'UP'"),
    (F.min_max_quantize, [(2,), (1,), (1,), (2,), (1,)], {}, "`ql_min` has shape"),
    (F.binary_weight_affine, [(1, 2), (2, 3), (2, 3), (2,)], {}, "needs 3 values"),
    (F.inq_affine, [(1, 2), (2, 3), (2, 3)], {"selection_algorithm": "best"}, "'best'"),
])  # fmt: skip
def test_mistakes_are_named(function, shapes, args, message):
    with pytest.raises(GraphError, match=message):
        function(*map(nn.Variable, shapes), **args)
