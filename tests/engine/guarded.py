"""Runs native kernels on random shapes, with every buffer against a page that must not be touched.

    python -m tests.engine.guarded TILING FAMILY FIRST_SEED COUNT

FAMILY may be `all`. TILING is one of `TILINGS`, or `host` for this machine's own, or `sse2`, which
uses only the instructions that every x86-64 has.

A stray access kills this process, which is why it is one. Buffers start as NaN, so an element that
is not written shows. Values are checked against NumPy, and gradients against its differences.
"""

import ctypes
import dataclasses
import functools
import mmap
import sys
from unittest.mock import patch

import numpy as np

import nnabla as nn
import nnabla.functions as F
import nnabla.solvers as S
from nevel.base import settings
from nevel.engine import memory, session
from nevel.engine.array import storage
from nevel.engine.array.blocks import address_of
from nevel.engine.graphs import Graph
from nevel.engine.native import paired_attention as paired
from nevel.engine.native import target
from nevel.graph import capture, plan_at_once, plan_of
from tests.engine import guarded_bytes
from tests.engine.random_attention import ON_ARRAYS, ON_VALUES, Spelling
from tests.engine.random_primitives import by_kernels
from tests.engine.test_primitives import check_random_graph
from tests.ops import reference as ref
from tests.ops import rows_filters

TILINGS = {"avx512": (16, 32), "avx2": (8, 16), "neon": (4, 32)}
SIZES = [1, 2, 3, 5, 7, 8, 13, 16, 17, 31, 32, 49, 64, 65, 100, 130]

at_end = False


def forbid(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.c_uint32()
        assert ctypes.windll.kernel32.VirtualProtect(*page, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(*page, 0) == 0


def guarded(size, dtype=storage.FLOAT):
    """An array between two forbidden pages, flush against the first or, if `at_end`, the second."""
    page, nbytes = mmap.PAGESIZE, size * dtype.itemsize
    inner = -(-nbytes // page) * page
    whole = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    whole[:] = 0xFF
    for start in 0, page + inner:
        forbid(address_of(whole) + start)
    start = page + (inner - nbytes) * at_end
    return whole[start : start + nbytes].view(dtype)


def install(tiling):
    chosen = target.host()
    if tiling != "host":
        lanes, registers = (4, 16) if tiling == "sse2" else TILINGS[tiling]
        chosen = dataclasses.replace(chosen, lanes=lanes, registers=registers)
    if tiling == "avx2" and "+avx2" in chosen.features:
        chosen = dataclasses.replace(chosen, cpu="haswell", features="+avx2,+f16c")
    if tiling == "sse2":
        chosen = dataclasses.replace(chosen, cpu="x86-64", features="")
    target.host = lambda: chosen
    memory.Layout.arrays = lambda layout, workspace: {
        value: guarded(value.size, value.dtype) for value in layout.starts
    }
    storage.allocate = session.allocate = guarded
    capture.exact_convolutions = lambda nodes, seen: set()  # as in the middle of a network


def pick(rng, options):
    return options[rng.integers(len(options))]


def some(rng, low, high, count):
    return tuple(rng.integers(low, high + 1, count).tolist())


# A family gives a function, its NumPy counterpart, and the inputs or their shapes.


def affine(rng):
    rows, depth, columns = (pick(rng, SIZES) for _ in range(3))
    rows, depth = pick(rng, [(rows, depth), (rows, depth), (rows, 1031), (4200, min(depth, 17))])
    return (
        lambda x, w, b, residual: F.tanh(F.affine(x, w, b) * depth**-0.5 + residual),
        lambda x, w, b, residual: np.tanh((x @ w + b) * depth**-0.5 + residual),
        [(rows, depth), (depth, columns), (columns,), (rows, columns)],
    )


def batch_matmul(rng):
    rows, depth, columns = (pick(rng, SIZES[:-3]) for _ in range(3))
    args = {"transpose_a": rng.random() < 0.5, "transpose_b": rng.random() < 0.5}
    a = *pick(rng, [(2, 3), (1, 3)]), *(rows, depth)[:: 1 - 2 * args["transpose_a"]]
    b = *pick(rng, [(2, 3), (2, 1)]), *(depth, columns)[:: 1 - 2 * args["transpose_b"]]
    return lambda *x: F.batch_matmul(*x, **args), lambda *x: ref.batch_matmul(*x, **args), [a, b]


def convolution(rng, depthwise=False):
    rank, last = pick(rng, [1, 2, 2, 2, 3]), rng.random() < 0.3
    group, fan, maps = pick(rng, [1, 1, 2]), pick(rng, SIZES[:10]), pick(rng, SIZES[:12])
    if depthwise:
        group, fan, maps = pick(rng, SIZES), 1, pick(rng, [1, 1, 1, 2])
    kernel, dilation = some(rng, 1, 5 - rank, rank), some(rng, 1, 2, rank)
    spare = some(rng, 0, [40, 12, 3][rank - 1], rank)
    size = [d * (k - 1) + 1 + more for k, d, more in zip(kernel, dilation, spare, strict=True)]
    args = {"pad": some(rng, 0, 2, rank), "stride": some(rng, 1, 4 - max(rank - 1, 1), rank)}
    args |= {"dilation": dilation, "group": group, "channel_last": last}
    batch = pick(rng, [1, 2, 3])
    x = (batch, *size, fan * group) if last else (batch, fan * group, *size)
    w = (maps * group, *kernel, fan) if last else (maps * group, fan, *kernel)
    return (
        lambda *x: F.leaky_relu(F.convolution(*x, **args), 1.0),
        lambda *x: ref.convolution(*x, **args),
        [x, w, (maps * group,)],
    )


def depthwise(rng):
    return convolution(rng, depthwise=True)


def winograd(rng):
    taps, last = pick(rng, [3, 3, 5]), rng.random() < 0.3
    fan, maps = (pick(rng, [32, 33, 49, 64, 130]) for _ in range(2))
    batch, *size = pick(rng, [(1, 6, 7), (3, 9, 14), (2, 38, 45)])
    args = {"pad": some(rng, 0, taps, 2), "channel_last": last}
    x = (batch, *size, fan) if last else (batch, fan, *size)
    w = (maps, taps, taps, fan) if last else (maps, fan, taps, taps)
    return (
        lambda *x: F.leaky_relu(F.convolution(*x, **args), 1.0),
        lambda *x: ref.convolution(*x, stride=(1, 1), dilation=(1, 1), group=1, **args),
        [x, w, (maps,)],
    )


def overlap(rng):
    fan, maps, kernel = pick(rng, [1, 2, 3]), pick(rng, [64, 65, 100]), some(rng, 2, 5, 2)
    fan, size = pick(rng, [(fan, some(rng, 5, 20, 2)), (fan + 11, (6, 7))])
    args = {"pad": some(rng, 0, 1, 2), "stride": some(rng, 1, 3, 2)}
    return (
        lambda *x: F.convolution(*x, **args),
        lambda *x: ref.convolution(*x, dilation=(1, 1), group=1, channel_last=False, **args),
        [(pick(rng, [1, 18, 32]), fan, *size), (maps, fan, *kernel), (maps,)],
    )


def attention(rng):
    heads, length, width = pick(rng, [8, 9, 16]), pick(rng, SIZES[-5:]), pick(rng, SIZES[:9])

    def with_(module):
        def function(q, k, v):
            scores = module.batch_matmul(q, k, transpose_a=False, transpose_b=True) * 0.5
            weights = module.softmax(scores, axis=3)
            return module.batch_matmul(weights, v, transpose_a=False, transpose_b=False)

        return function

    return with_(F), with_(ref), [(2, heads, length, width)] * 3


def pooling(rng):
    kernel, last = some(rng, 1, 4, 2), rng.random() < 0.3
    size = [k + more for k, more in zip(kernel, some(rng, 0, 8, 2), strict=True)]
    shape = (2, *size, pick(rng, SIZES)) if last else (2, pick(rng, SIZES), *size)
    args = {"kernel": kernel, "stride": some(rng, 1, 3, 2), "channel_last": last}
    args["pad"] = tuple(int(rng.integers(k)) for k in kernel)
    return (
        lambda x, fixed: F.max_pooling(x, **args) + F.average_pooling(fixed, **args),
        lambda x, fixed: ref.max_pooling(x, **args) + ref.average_pooling(fixed, **args),
        [shape, rng.uniform(-1, 1, shape)],
    )


def rows(rng):
    shape = (pick(rng, SIZES), pick(rng, [*SIZES[1:], 9001]))
    labels = rng.integers(-1, shape[1], (shape[0], 1))

    def with_(module):
        def function(x, beta, gamma, labels):
            args = {"batch_axis": (0,), "eps": 0.1}
            normal = module.layer_normalization(x, beta, gamma, **args)
            normal = normal[0] if isinstance(normal, list) else normal
            return module.softmax(normal * 3) * module.softmax_cross_entropy(normal, labels)

        return function

    return with_(F), with_(ref), [shape, (1, shape[1]), (1, shape[1]), labels]


def columns(rng):
    shape = (pick(rng, [2, 3, 40]), pick(rng, SIZES), *some(rng, 1, 9, 2))
    each = (1, shape[1], 1, 1)

    def by_numpy(x, beta, gamma, *_):
        mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
        return ref.gelu((x - mean) / np.sqrt(variance + 0.1) * gamma + beta)

    return (
        lambda *inputs: F.gelu(F.batch_normalization(*inputs, eps=0.1)),
        by_numpy,
        [shape, each, each, np.zeros(each), np.ones(each)],
    )


def movement(rng):
    shape = [pick(rng, SIZES[:9]) for _ in range(3)]
    shape.insert(rng.integers(4), pick(rng, SIZES))
    order, axis = rng.permutation(4).tolist(), int(rng.integers(4))
    summed = tuple(i for i in range(4) if rng.random() < 0.3) or (0,)

    def by_nevel(x, y):
        both = F.transpose(F.concatenate(x, y, axis=axis), order)
        return both * F.mean(both, summed, keepdims=True)

    def by_numpy(x, y):
        both = np.concatenate([x, y], axis).transpose(order)
        return both * both.mean(summed, keepdims=True)

    return by_nevel, by_numpy, [tuple(shape), tuple(shape)]


def deconvolution(rng):
    group, fan, maps = pick(rng, [1, 1, 2]), pick(rng, SIZES[:10]), pick(rng, SIZES[:10])
    kernel, stride, last = some(rng, 2, 4, 2), some(rng, 1, 3, 2), rng.random() < 0.3
    args = {"pad": some(rng, 0, 1, 2), "stride": stride, "dilation": some(rng, 1, 2, 2)}
    args |= {"output_padding": tuple(int(rng.integers(each)) for each in stride)}
    args |= {"group": group, "channel_last": last}
    size = some(rng, 2, 9, 2)
    x = (2, *size, fan * group) if last else (2, fan * group, *size)
    w = (fan * group, *kernel, maps) if last else (fan * group, maps, *kernel)
    return (
        lambda *x: F.deconvolution(*x, **args),
        lambda *x: rows_filters.deconvolution(*x, **args),
        [x, w, (maps * group,)],
    )


def resizing(rng):
    shape, kernel = (2, pick(rng, SIZES), *some(rng, 2, 5, 2)), some(rng, 1, 3, 2)
    margins, start = some(rng, 0, 2, 6), (0, *some(rng, 0, 1, 2), 0)
    ends = shape[0], shape[1] + 1, *shape[2:]

    def by_nevel(x, row):
        large = F.unpooling(x, kernel) * F.broadcast(row, (*shape[:2], 1, shape[3] * kernel[1]))
        small = F.pad(F.average_pooling(large * large, kernel), (1, 1, *margins[2:]))
        return F.slice(small, start, ends, (1, 1, 1, 1))

    def by_numpy(x, row):
        large = x.repeat(kernel[0], 2).repeat(kernel[1], 3) * row
        small = (large * large).reshape(*shape[:3], kernel[0], shape[3], kernel[1]).mean((3, 5))
        padded = np.pad(small, [(0, 0), (1, 1), margins[2:4], margins[4:]])
        return padded[tuple(map(slice, start, ends))]

    return by_nevel, by_numpy, [shape, (1, 1, 1, shape[3] * kernel[1])]


FAMILIES = [affine, batch_matmul, convolution, depthwise, pooling, rows, columns, movement]
FAMILIES += [winograd, overlap, attention, deconvolution, resizing]


def check(family, seed):
    rng = np.random.default_rng(seed)
    function, by_numpy, inputs = family(rng)
    needs = [isinstance(each, tuple) for each in inputs]
    arrays = [rng.uniform(-1, 1, x) if need else x for x, need in zip(inputs, needs, strict=True)]
    variables = [
        nn.Variable.from_numpy_array(np.float32(array), need_grad=need)
        for array, need in zip(arrays, needs, strict=True)
    ]
    arrays = [variable.d.astype(float) for variable in variables]
    for variable in variables[1:]:
        variable.data.storage.steady = seed % 2 == 0
    y, expected = function(*variables), by_numpy(*arrays)
    plan_at_once(y)
    y.forward(clear_no_need_grad=True)
    assert not list(plan_of(y).program.foreign_steps())
    np.testing.assert_allclose(y.d, expected, 0, 2e-5 * np.abs(expected).max(), equal_nan=False)

    dy = rng.uniform(-1, 1, y.shape)
    y.backward(dy, clear_buffer=True)
    for position in np.flatnonzero(needs):
        direction, gradient = rng.normal(size=arrays[position].shape), variables[position].g
        above, below = (
            by_numpy(*arrays[:position], arrays[position] + step, *arrays[position + 1 :])
            for step in (1e-8 * direction, -1e-8 * direction)
        )
        error = np.vdot(gradient, direction) - np.vdot(above - below, dy) / 2e-8
        assert abs(error) < 2e-4 * np.linalg.norm(gradient) + 1e-4, f"input {position}: {error}"


def check_mending(seed):
    """With NaN and infinities about, Winograd's method gives what the direct one does."""
    found = {}
    for settings.winograd in False, True:
        function, _, shapes = winograd(rng := np.random.default_rng(seed))
        x, w, b = (nn.Variable.from_numpy_array(np.float32(rng.normal(size=s))) for s in shapes)
        x.need_grad = w.need_grad = True
        plan_at_once(y := function(x, w, b))
        dy = np.float32(rng.normal(size=y.shape))
        for array in x.d, dy:
            array.flat[rng.integers(array.size, size=3)] = np.nan, np.inf, -np.inf
        y.forward(clear_no_need_grad=True)
        y.backward(dy, clear_buffer=True)
        found[settings.winograd] = y.d, x.g, w.g
    for fast, direct in zip(found[True], found[False], strict=True):
        largest = abs(direct).max(where=np.isfinite(direct), initial=0)
        np.testing.assert_allclose(fast, direct, 0, 1e-4 * largest)


def check_primitives(seed):
    check_random_graph(by_kernels, seed + 1000)


def check_heads(seed, tolerance=1e-5):
    """Attention in a forward pass, where it has a kernel of its own."""
    function = Spelling(seed)
    arrays = function.arrays(*function.sizes)
    graph = Graph(functools.partial(function, ON_VALUES), [(x.shape, x.dtype) for x in arrays])
    (found,) = by_kernels(graph, arrays, grouped=False)
    np.testing.assert_allclose(found, function(ON_ARRAYS, *arrays), 0, tolerance)


def check_paired_heads(seed):
    """The same in bfloat16, however few the queries are."""
    rounding = dataclasses.replace(target.host(), bfloat16=True)
    with patch.object(target, "host", lambda: rounding), patch.object(paired, "_FEWEST_QUERIES", 0):
        check_heads(seed, 0.1)


def check_solver(seed):
    rng = np.random.default_rng(seed)
    sizes = [pick(rng, SIZES), 4096, int(rng.integers(4097, 90000))]
    weights, grads = ([rng.normal(size=n).astype(np.float32) for n in sizes] for _ in range(2))
    variables = list(map(nn.Variable.from_numpy_array, weights, grads))
    solver = S.Momentum(0.5, 0.25)
    solver.set_parameters(dict(zip("abc", variables, strict=True)))
    solver.update()
    solver.update()
    for variable, weight, grad in zip(variables, weights, grads, strict=True):
        np.testing.assert_allclose(variable.d, weight - 1.125 * grad, 0, 1e-5, equal_nan=False)
    solver.clip_grad_by_norm(1e-3)
    for variable, grad in zip(variables, grads, strict=True):
        expected = grad * 1e-3 / np.linalg.norm(grad.astype(float))
        np.testing.assert_allclose(variable.g, expected, 1e-5, equal_nan=False)


CHECKS = {family.__name__: functools.partial(check, family) for family in FAMILIES}
CHECKS |= {"solver": check_solver, "mending": check_mending, "primitives": check_primitives}
CHECKS |= {"heads": check_heads, "paired_heads": check_paired_heads, "bytes": guarded_bytes.check}

if __name__ == "__main__":
    tiling, family, first, count = sys.argv[1:]
    install(tiling)
    for name in CHECKS if family == "all" else [family]:
        for seed in range(int(first), int(first) + int(count)):
            for at_end in False, True:
                print(tiling, name, seed, at_end, flush=True)
                CHECKS[name](seed)
