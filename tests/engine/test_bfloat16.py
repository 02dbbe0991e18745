"""Products in bfloat16. Where the CPU lacks the instruction, it is spelled out."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest
from scipy.special import softmax

from nevel.engine.backends import on_numpy
from nevel.engine.compiled import Compiled, Runtime
from nevel.engine.convolutions import convolve
from nevel.engine.formula import FLOAT
from nevel.engine.graphs import Graph
from nevel.engine.native import target
from nevel.engine.primitives import Convolution
from nevel.engine.traces import Traces

STRIDED = Convolution("y", (1, 1), (2, 2), (1, 1), 1)
X, WEIGHT, Y = (2, 7, 8, 18), (20, 3, 3, 18), (2, 4, 4, 20)
CASES = {
    "product": (lambda a, b: a @ b, (3, 19, 34), (1, 34, 21)),
    "transposed": (lambda a, b: a.mT @ b.mT, (1200, 17), (40, 1200)),
    "convolution": (lambda x, w: convolve(STRIDED, "y", x, w, Y), X, WEIGHT),
    "data gradient": (lambda y, w: convolve(STRIDED, "x", y, w, X), Y, WEIGHT),
    "weight gradient": (lambda y, x: convolve(STRIDED, "weight", y, x, WEIGHT), Y, X),
}


@pytest.fixture
def bfloat16(monkeypatch, use_tier):
    use_tier("native")
    chosen = dataclasses.replace(target.host(), bfloat16=True)
    monkeypatch.setattr(target, "with_bfloat16", lambda: chosen)


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(FLOAT)


@pytest.mark.parametrize("case", CASES)
def test_operands_are_rounded_and_sums_are_not(case, bfloat16):
    function, *shapes = CASES[case]
    arrays = [np.random.default_rng(0).normal(size=shape).astype(FLOAT) for shape in shapes]
    types = [(shape, FLOAT) for shape in shapes]
    (found,) = Compiled(function, types, Runtime(bfloat16=True))(arrays)
    by_numpy = on_numpy.backend.graph(Graph(function, types))
    np.testing.assert_allclose(found, by_numpy(*map(rounded, arrays))[0], 1e-5, 1e-4)
    assert abs(found - by_numpy(*arrays)[0]).max() > 1e-2


def attention(q, k, v):
    scores = (q @ k.mT) * 0.25
    powers = (scores - scores.max(-1, keepdims=True)).apply("exp")
    return powers / powers.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("seed", range(4))
def test_attention_rounds_queries_keys_and_values(seed, bfloat16):
    """Its weights are rounded too, each by up to one part in 256."""
    rng = np.random.default_rng(seed)
    queries, keys, columns = rng.integers(64, 150), [2, 37, 130, 201][seed], rng.integers(2, 70)
    depth = 2 * rng.integers(2, 35)
    shapes = (16, queries, depth), (16, keys, depth), (16, keys, columns)
    q, k, v = arrays = [rng.normal(0, 3, shape).astype(FLOAT) for shape in shapes]
    plan = Compiled(attention, [(x.shape, FLOAT) for x in arrays], Runtime(bfloat16=True))
    (found,) = plan(arrays)
    assert "attention" in str(plan) and "bfloat16" in str(plan)
    weights = softmax(np.float64(rounded(q)) @ rounded(k).swapaxes(1, 2) / 4, axis=2)
    assert (abs(found - weights @ rounded(v)) <= weights @ abs(v) / 250 + 1e-4).all()


def test_attention_takes_any_number_of_keys(bfloat16):
    def trace(sizes):
        shapes = (16, 128, 6), (16, *sizes, 6), (16, *sizes, 5)
        return Compiled(attention, [(shape, FLOAT) for shape in shapes], Runtime(bfloat16=True))

    rng, traces = np.random.default_rng(0), Traces(trace)
    for keys in 2, 3, 1, 48, 49, 64, 65, 203:
        shapes = (16, 128, 6), (16, keys, 6), (16, keys, 5)
        q, k, v = arrays = [rounded(rng.normal(size=shape)) for shape in shapes]
        (found,) = (plan := traces.serving([keys]))(arrays, [keys])
        np.testing.assert_allclose(found, softmax(q @ k.swapaxes(1, 2) / 4, axis=2) @ v, 0, 0.02)
    assert traces.is_complete and "bfloat16" in str(plan)


def test_rounding_keeps_ties_even_and_what_is_not_finite(bfloat16):
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0x7F800001, 0xFFFFFFFF, 0x7F7FFFFF, 0xFF800000]
    x = np.zeros((16, 2), FLOAT)
    x[: len(bits), 0] = np.array(bits, np.uint32).view(FLOAT)
    types = [(x.shape, FLOAT), ((2, 16), FLOAT)]
    (y,) = Compiled(lambda a, b: a @ b, types, Runtime(bfloat16=True))([x, np.ones((2, 16), FLOAT)])
    np.testing.assert_array_equal(
        y[:7, 0], [1, 1 + 2**-6, 1 + 2**-7, np.nan, np.nan, np.inf, -np.inf]
    )


def test_a_cpu_without_the_instructions_computes_in_float32_and_says_so_once(monkeypatch):
    warnings = []
    monkeypatch.setattr(target, "has_bfloat16", lambda target: False)
    monkeypatch.setattr(target.logger, "warning", warnings.append)
    target.with_bfloat16.cache_clear()
    function, *shapes = CASES["product"]
    for _ in range(2):
        plan = Compiled(function, [(shape, FLOAT) for shape in shapes], Runtime(bfloat16=True))
        assert "bfloat16" not in str(plan)
    target.with_bfloat16.cache_clear()
    assert len(warnings) == 1 and "float32" in warnings[0]
