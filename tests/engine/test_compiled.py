"""Functions with open sizes: compiled once, and right for every size."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nevel.engine import vocabulary as v
from nevel.engine.backends import on_numpy
from nevel.engine.compiled import Compiled, Runtime
from nevel.engine.formula import FLOAT
from nevel.engine.graphs import Graph
from nevel.engine.sizes import substituted, value_of
from nevel.engine.traces import Traces
from nevel.engine.values import constant, counted
from nevel.ops import REGISTRY
from nevel.ops.call import bind
from nevel.ops.inlining import compiled, inline


def op(name, *inputs, **arguments):
    return inline(bind(REGISTRY[name], tuple(x.shape for x in inputs), arguments), inputs)[0]


def perceptron(w, x):
    hidden = op("ReLU", op("Affine", x, w(20, 40), w(40)))
    return op("Softmax", op("Affine", hidden, w(40, 10)))


def images(w, x):
    x = op("ReLU", op("Convolution", x, w(16, 3, 3, 3), w(16), pad=(1, 1), stride=(2, 2)))
    x = op("Add2", x, op("Convolution", x, w(16, 16, 3, 3), pad=(1, 1)))
    x = op("MaxPooling", x, kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    x = op("DepthwiseConvolution", x, w(16, 3, 3), pad=(1, 1))
    x = op("AveragePooling", x, kernel=(3, 3), stride=(1, 1), pad=(1, 1), including_pad=False)
    return x, op(
        "Affine", op("GlobalAveragePooling", op("Convolution", x, w(8, 16, 1, 1))), w(8, 5)
    )


def many_patches(w, x):
    x = op("ReLU", op("Convolution", x, w(32, 32, 3, 3), pad=(1, 1)))
    return op("Convolution", x, w(4, 32, 1, 1))


def attention(w, x):
    batch, length, _ = x.shape
    x = x + w(200, 24)[:length]
    x = op("LayerNormalization", x, w(1, 1, 24), w(1, 1, 24), batch_axis=(0, 1))
    q, k, values = ((x @ w(24, 24)).reshape(batch, length, 3, 8).moveaxis(2, 1) for _ in "qkv")
    at = counted(0, length)
    scores = v.where(at[:, None] >= at, q @ k.mT, -1e9)
    return scores, (op("Softmax", scores) @ values).moveaxis(1, 2).reshape(x.shape).mean(1)


def sound(w, x):
    x = op("LeakyReLU", op("Convolution", x, w(12, 6, 3), pad=(2,), dilation=(2,)))
    x = op("Deconvolution", x, w(12, 5, 8), w(5), stride=(4,), pad=(2,))
    x = op("InstanceNormalization", x, w(1, 5, 1), w(1, 5, 1))
    return op("Pad", x, pad_width=(2, 1), mode="reflect"), op("CumSum", x, axis=2)[..., -1]


def phases(w, x):
    first, second = (op("Deconvolution", x, w(6, 9, 4), w(9), stride=(2,), pad=(1,)) for _ in "ab")
    return op("Add2", op("Tanh", first), second)


def parts(w, x):
    joined = v.concatenate([x, v.flip(x, [1]), v.pad(x, [(1, 2), (0, 0)], 3)], 1)
    return joined.moveaxis(1, 2), joined.max(1), x.sum(), op("Max", x, axes=(1,), only_index=True)


def recurrent(w, x):
    state = v.zeros((1, 2, x.shape[0], 7))
    return op("LSTM", x.moveaxis(0, 1), state, state, w(2, 4, 7, 12), bidirectional=True)


CASES = {
    perceptron: lambda b, n: (b, 20),
    images: lambda b, n: (b, 3, n, n + 3),
    many_patches: lambda b, n: (b, 32, 56, 56),
    attention: lambda b, n: (b, n, 24),
    sound: lambda b, n: (b, 6, n),
    phases: lambda b, n: (b, 6, n),
    parts: lambda b, n: (b, n, 9),
    recurrent: lambda b, n: (b, n, 5),
}


class Served:
    def __init__(self, network):
        self.network, self.arrays, self.runtime = network, [], Runtime(threads=2)
        self.traces = Traces(self._trace, batches=[0])

    def _function(self, as_value):
        rng, arrays = np.random.default_rng(0), iter(list(self.arrays))

        def weight(*shape):
            if (array := next(arrays, None)) is None:
                self.arrays.append(array := rng.uniform(-0.4, 0.4, shape).astype(FLOAT))
            return as_value(array)

        return lambda x: self.network(weight, x)

    def _trace(self, sizes):
        types = [(CASES[self.network](*sizes), FLOAT)]
        return compiled(self._function(self.runtime.weight), types, self.runtime)

    def check(self, *sizes):
        x = np.random.default_rng(sizes).normal(size=CASES[self.network](*sizes)).astype(FLOAT)
        program = self.traces.serving(sizes)
        found = program([x], sizes)
        expected = on_numpy.backend.graph(Graph(self._function(constant), [(x.shape, FLOAT)]))(x)
        types = substituted(program.types, lambda size: value_of(size, sizes))
        assert [(y.shape, y.dtype) for y in found] == types
        for y, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(y, wanted, 2e-3, 2e-4, err_msg=str(sizes))


@pytest.mark.parametrize("network", CASES)
def test_one_trace_serves_every_size(network, tier):
    served = Served(network)
    for sizes in (1, 1), (2, 5), (1, 8), (7, 17), (3, 33), (1, 129), (5, 2), (2, 5):
        served.check(*sizes)
    assert len(served.traces) == 1


def test_threads_share_a_program():
    served = Served(attention)
    served.check(1, 1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(served.check, [1, 2, 3] * 10, range(1, 31)))
    assert len(served.runtime.idle) <= 4


def test_programs_share_packed_weights_and_let_the_original_go():
    weight = np.random.default_rng(0).normal(size=(50, 300)).astype(FLOAT)
    runtime = Runtime()
    x = np.ones((12, 300), FLOAT)

    def program(activation, weight):
        types = [(x.shape, FLOAT)]
        return Compiled(lambda x: activation(x @ runtime.weight(weight.T)), types, runtime)

    first, second = program(abs, weight), program(lambda y: -y, weight)
    expected, original = x @ weight.T, weakref.ref(weight)
    del weight
    gc.collect()
    assert original() is None
    np.testing.assert_allclose(first([x])[0], abs(expected), 1e-4, 1e-4)
    np.testing.assert_allclose(second([x])[0], -expected, 1e-4, 1e-4)


def test_large_outputs_are_the_callers_own():
    def function(x):
        doubled = x * 2
        return doubled, doubled.sum(1), x + 1, x + 1

    traces = Traces(lambda sizes: Compiled(function, [((*sizes, 4096), FLOAT)], Runtime()))
    requests = [np.full((rows, 4096), value, FLOAT) for value, rows in enumerate([3, 3, 9, 3])]
    results = [traces.serving([len(x)])([x], [len(x)]) for x in requests]
    for x, found in zip(requests, results, strict=True):
        assert not np.shares_memory(*found[2:])
        for y, expected in zip(found, function(x), strict=True):
            np.testing.assert_array_equal(y, expected)
