"""Random loops, each as a `scan` and unrolled in NumPy.

    python -m tests.engine.random_loops TILING FIRST_SEED COUNT

runs their kernels with every buffer against a page that must not be touched.
"""

import sys

import numpy as np

from nevel.engine.gradients import backward
from nevel.engine.graphs import Graph
from nevel.engine.scan import scan
from nevel.engine.values import Value
from nevel.engine.vocabulary import zeros
from tests.engine.random_primitives import by_kernels


def tanh(x):
    return x.tanh() if isinstance(x, Value) else np.tanh(x)


# A body takes two carries, two slices, a matrix and a row. It serves values and arrays alike.


def gated(a, b, x, y, w, row):
    total, width = x + a @ w, a.shape[1]
    gate = tanh(total[:, width:] + row)
    b = b * gate + y
    return tanh(total[:, :width]) * tanh(b), b, gate, total


def swapping(a, b, x, y, w, row):
    """Results that no kernel of the body makes, and one that is given twice."""
    both = tanh(a * y)
    return b, both, both, y, row * 2, x[:, 1:], a[-1]


def tied(a, b, x, y, w, row):
    """One matrix in several products, on either side and transposed."""
    hidden = tanh(a @ w + x)
    return hidden @ w.mT, tanh(w @ (b @ w).mT).mT, (w * w).sum()


def normalising(a, b, x, y, w, row):
    centred = a + y - (a * row).sum(1, keepdims=True) / a.shape[1]
    return tanh(centred), b * 0.5, centred.sum()


def forgetting(a, b, x, y, w, row):
    """Carries that do not depend on what they were."""
    return y, b * 0 + row, a * b


def stacked_products(a, b, x, y, w, row):
    halves = w.mT.reshape(2, -1, a.shape[1])
    return tanh((a[None] @ halves).sum(0) + y), b + a


def by_rows(a, b, x, y, w, row):
    """Like `swapping`, but each row keeps to itself."""
    both = tanh((a @ w).reshape(-1, 2, a.shape[1])[:, 1] * y + row)
    return b, both, both, y, x[:, ::-1]


def mirroring(a, b, x, y, w, row):
    """Only the order of the rows keeps threads from sharing them out."""
    return tanh(a[::-1] + y), b * a


BY_ROWS = [gated, forgetting, by_rows]
BODIES = [*BY_ROWS, swapping, tied, normalising, stacked_products, mirroring]


def unrolled(body, carries, sequences, invariants, reverse):
    turns, results = range(len(sequences[0])), {}
    for turn in reversed(turns) if reverse else turns:
        results[turn] = body(*carries, *(x[turn] for x in sequences), *invariants)
        carries = results[turn][: len(carries)]
    return carries, [np.stack(each) for each in zip(*map(results.get, turns), strict=True)]


def random_loop(seed, rows=None):
    """Inputs, and one function of them for values and for arrays. Some results go unread."""
    rng, body = np.random.default_rng(seed), BODIES[seed % len(BODIES)]
    length, usual, width = (int(rng.choice(n)) for n in ([1, 2, 3, 7], [1, 2, 9], [1, 3, 16, 37]))
    rows = rows or usual
    state, reverse, read = (rows, width), rng.random() < 0.5, [True, *(rng.random(9) < 0.7)]
    shapes = state, state, (length, rows, 2 * width), (length, *state), (width, 2 * width), (width,)
    arrays = [rng.uniform(-1, 1, shape).astype("f4") for shape in shapes]
    arrays[4] /= np.float32(width**0.5)

    def by(loop):
        def function(*xs):
            finals, stacks = loop(body, xs[:2], xs[2:4], xs[4:], reverse)
            return [y for y, wanted in zip([*finals, *stacks], read, strict=False) if wanted]

        return function

    return arrays, by(scan), by(unrolled)


def check_loop(run, seed, orders=1, rows=None):
    """The results, and so many derivatives of a weighted sum of them along a random line."""
    arrays, function, reference = random_loop(seed, rows)
    rng, types = np.random.default_rng(seed), [(x.shape, x.dtype) for x in arrays]
    expected = reference(*map(np.float64, arrays))
    weights = [rng.uniform(-1, 1, np.shape(y)) for y in expected]
    moved = [i for i in range(len(arrays)) if rng.random() < 0.8] or [0]
    line = [rng.uniform(-0.3, 0.3, x.shape) * (i in moved) for i, x in enumerate(arrays)]

    def dot(values, factors):
        return sum((x * np.asarray(y)).sum() for x, y in zip(values, factors, strict=True))

    def derivative(graph):
        def slope(*xs):
            dxs = backward(graph, xs, [zeros(()) + 1], moved)
            return dot([dx or zeros(x.shape) for dx, x in zip(dxs, xs, strict=True)], line)

        return Graph(slope, types)

    graphs = [Graph(lambda *xs: dot(function(*xs), weights), types)]
    for _ in range(orders):
        graphs.append(derivative(graphs[-1]))
    whole = Graph(lambda *xs: [*function(*xs), *(each(*xs)[0] for each in graphs[1:])], types)
    found = run(whole, arrays)
    for y, wanted in zip(found, expected, strict=False):
        np.testing.assert_allclose(y, wanted, 1e-4, 1e-4, equal_nan=False)

    def loss(step):
        return dot(reference(*(x + step * d for x, d in zip(arrays, line, strict=True))), weights)

    steps = np.linspace(-0.005, 0.005, 7)
    curve = np.polynomial.Polynomial.fit(steps, list(map(loss, steps)), 6)
    slopes = [curve.deriv(order)(0) for order in range(1, orders + 1)]
    np.testing.assert_allclose(found[len(expected) :], slopes, 1e-3, 1e-3, equal_nan=False)


if __name__ == "__main__":
    from tests.engine import guarded

    tiling, first, count = sys.argv[1:]
    guarded.install(tiling)
    for seed in range(int(first), int(first) + int(count)):
        for guarded.at_end in False, True:
            print(tiling, seed, guarded.at_end, flush=True)
            check_loop(by_kernels, seed)
            if BODIES[seed % len(BODIES)] in BY_ROWS:
                check_loop(by_kernels, seed, rows=30)
