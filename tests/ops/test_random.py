"""The random functions over many draws, and in a stream that they share."""

import inspect
import json

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
from nevel.base.errors import GraphError
from tests.variables import value, variable

MANY = (40_000,)


@pytest.mark.parametrize(
    ("function", "args", "mean", "variance"),
    [
        (F.rand, (-1, 5), 2, 3),
        (F.randint, (2, 8), 4.5, 35 / 12),
        (F.randn, (3, 2), 3, 4),
        (F.rand_binomial, (1, 0.8), 0.8, 0.16),
        (F.rand_binomial, (20, 0.3), 6, 4.2),
        (F.rand_beta, (0.001, 0.003), 0.25, 0.1875 / 1.004),
        (F.rand_beta, (2, 3), 0.4, 0.04),
        (F.rand_gamma, (4, 0.5), 2, 1),
    ],
)
def test_moments(function, args, mean, variance):
    numbers = value(function(*args, MANY, seed=1))
    assert numbers.mean() == pytest.approx(mean, abs=4 * (variance / numbers.size) ** 0.5)
    assert numbers.var() == pytest.approx(variance, rel=0.05)


def test_large_integers_are_exact(tier):
    numbers = value(F.randint(-(2**31), 2**31 - 1, (2,), seed=1))
    assert (numbers.tolist(), numbers.dtype) == ([-356387803, 2135392491], np.int32)  # nnabla's


def test_choices_without_replacement_follow_the_remaining_weights():
    x, w = (variable(np.tile(row, (*MANY, 1))) for row in ([0, 1, 2, 3], [1, 0, 3, 6]))
    first, second = value(F.random_choice(x, w, (2,), replace=False, seed=1)).astype(int).T
    chances = np.array([0.1, 0, 0.3, 0.6])
    expected = np.outer(chances / (1 - chances), chances) * (1 - np.eye(4))
    found = np.bincount(first * 4 + second, minlength=16).reshape(4, 4) / len(first)
    np.testing.assert_allclose(found, expected, rtol=0.1)


def draws_from_one_stream():
    """Each function must leave the stream exactly where the next one expects it."""
    nn.seed(7)
    x = nn.Variable.from_numpy_array(np.arange(1, 121, dtype=np.float32).reshape(3, 2, 4, 5))
    made = [
        F.randn(shape=(5,)),
        F.random_crop(x, (2, 1, 3, 2), base_axis=2),
        F.randint(0, 1_500_000_000, (5,)),
        F.random_flip(x, (2, 3)),
        F.rand_beta(0.4, 0.4, (5,)),
        F.random_shift(x, (1, 2)),
        F.rand_binomial(shape=(5,)),
        F.random_erase(x, n=2),
        F.random_choice(x, x, (2,)),
        F.dropout(x),
        F.rand(shape=(5,)),
    ]
    root, found = F.sink(*made), []
    for _ in range(4):
        root.forward()
        found += [y.d.tolist() for y in made]
    return found


@pytest.mark.oracle
def test_a_shared_stream_stays_in_step_with_nnabla(oracle):
    source = "import json, numpy as np, nnabla as nn, nnabla.functions as F\n"
    source += inspect.getsource(draws_from_one_stream)
    theirs = oracle(source + "print(json.dumps(draws_from_one_stream()))").splitlines()[-1]
    for found, expected in zip(draws_from_one_stream(), json.loads(theirs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


IMAGES = nn.Variable((2, 3, 4, 4))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: F.rand(1, 1), "greater than `low`"),
        (lambda: F.randint(0, 2**31), "must fit in int32"),
        (lambda: F.randn(sigma=0), "`sigma` must not be 0"),
        (lambda: F.rand_binomial(p=1), "`p` is 1.0"),
        (lambda: F.rand_beta(beta=0), "`beta` is 0.0"),
        (lambda: F.rand_gamma(k=np.nan), "`k` is nan"),
        (lambda: F.random_crop(IMAGES, (5, 2)), "does not fit inside"),
        (lambda: F.random_crop(IMAGES, (1,) * 5), "for the last axes"),
        (lambda: F.random_flip(IMAGES, (4,)), "`axes` names axis 4"),
        (lambda: F.random_shift(IMAGES, (-1,)), "values of 0 or more"),
        (lambda: F.random_shift(IMAGES, border_mode="wrap"), "`border_mode` is 'wrap'"),
        (lambda: F.random_erase(IMAGES, base_axis=0), "channels, rows and columns"),
        (lambda: F.random_erase(IMAGES, replacements=(1,)), r"`replacements` is \(1.0,\)"),
        (lambda: F.random_choice(IMAGES, IMAGES, (5,), False), "there are only 4"),
        (lambda: value(F.random_choice(IMAGES, IMAGES)), "needs 1 positive weight"),
        (lambda: value(F.random_choice(variable([1, 2]), variable([2, -1]))), "negative"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(GraphError, match=message):
        mistake()


def test_a_gradient_graph_runs_its_function_first(tier):
    x = variable([1] * 20).apply(need_grad=True)
    y = F.dropout(x, seed=1) * 3
    (dx,) = nn.grad([y], [x])
    masks = set()
    for _ in range(3):
        assert value(dx).tolist() == y.d.tolist()
        masks.add(dx.d.tobytes())
    assert len(masks) == 3
