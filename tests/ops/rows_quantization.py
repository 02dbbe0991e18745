"""Rows for the quantisers. Where they can, the references search a list of all allowed values."""

from dataclasses import replace

import numpy as np

from tests.ops import reference as ref
from tests.ops.table import Values, case, fixed, labels, rows

X = (3, 2, 4)


def nearest(x, levels, measure=lambda values: values):
    return levels[np.abs(measure(x)[..., None] - measure(levels)).argmin(-1)]


def fixed_point_levels(sign=True, n=8, delta=0.0625):
    return delta * (np.arange(1 - 2 ** (n - 1), 2 ** (n - 1)) if sign else np.arange(2**n))


def fixed_point(x, ste_fine_grained=True, **args):
    return nearest(x, fixed_point_levels(**args))


def fixed_point_gradients(dy, x, ste_fine_grained=True, **args):
    levels = fixed_point_levels(**args)
    return [dy * ((levels[0] <= x) & (x <= levels[-1])) if ste_fine_grained else dy]


def pow2(x, sign=True, with_zero=True, n=8, m=1, ste_fine_grained=True):
    levels = 2.0 ** (m - np.arange(2 ** (n - sign - with_zero) + with_zero))
    y = nearest(np.abs(x) if sign else np.maximum(x, 1e-300), levels, np.log)
    return np.where(with_zero & (y == levels[-1]), 0, y) * (np.sign(x) if sign else 1)


def pow2_gradients(dy, x, sign=True, m=1, ste_fine_grained=True, **_):
    inside = (np.abs(x) < 2 ** (m + 0.5)) & (sign | (x >= 0))
    return [dy * inside if ste_fine_grained else dy]


def prune(x, rate=0.9):
    ranks = np.abs(x).ravel().argsort().argsort().reshape(x.shape)
    return x * (ranks >= int((x.size - 1) * rate)) * (rate < 1)


def min_max_grid(
    x, start, end, first, last, decay=0.999, x_min_max=False, ema=False, eps=0.01, **_
):
    """The lowest level's value, the highest one's, and the step between levels."""
    if x_min_max:
        axes, kept = tuple(np.flatnonzero(np.equal(start.shape, 1))), decay * ema
        start = kept * start + (1 - kept) * x.min(axes, keepdims=True)
        end = kept * end + (1 - kept) * x.max(axes, keepdims=True)
    step = np.maximum(end - start, eps) / (last - first)
    below_zero = np.clip(np.rint(-start / step), 0, last - first)
    return -below_zero * step, (last - first - below_zero) * step, step


def min_max(x, *inputs, **args):
    low, high, step = min_max_grid(x, *inputs, **args)
    return np.clip(np.rint(x / step) * step, low, high)


def min_max_gradients(dy, x, *inputs, ste_fine_grained=True, **args):
    low, high, _ = min_max_grid(x, *inputs, **args)
    axes = tuple(np.flatnonzero(np.equal(low.shape, 1)))
    learned = not (args.get("x_min_max") or args.get("ema"))
    ends = [learned * np.sum(dy * beyond, axes, keepdims=True) for beyond in (x < low, x > high)]
    return [dy * (x == np.clip(x, low, high)) if ste_fine_grained else dy, *ends]


def ranges(*shape):
    ends = Values(shape, -1.5, -0.5), Values(shape, 0.5, 1.5)
    return *ends, labels(*shape, classes=1, least=-3), labels(*shape, classes=9, least=5)


def quantize_linear(x, scale, zero_point, narrow_range=False, dtype=1, **_):
    lowest = {1: -128, 2: 0}[dtype]
    return np.clip(np.rint(x / scale) + zero_point, lowest + narrow_range, lowest + 255)


def linear_rows(op, linear, use, extras, own, *cases):
    """Rows for an op that is `linear` of the weights that `use` makes.

    `extras` inputs follow the weights, and the arguments named in `own` are for `use`.
    """

    def split(x, weight, *inputs, **args):
        chosen = {name: args.pop(name) for name in own if name in args}
        return [x, use(weight, *inputs[:extras], **chosen), *inputs[extras:]], args

    def reference(*inputs, **args):
        plain, rest = split(*inputs, **args)
        return linear(*plain, **rest)

    def gradients(dy, *inputs, **args):
        plain, rest = split(*(each.astype(float) for each in inputs), **args)
        base, found = np.sum(linear(*plain, **rest) * dy), []
        for array in plain:  # `linear` is linear in each, so a step of 1 is exact
            found.append(np.zeros(array.shape))
            for index in np.ndindex(array.shape):
                array[index] += 1
                found[-1][index] = np.sum(linear(*plain, **rest) * dy) - base
                array[index] -= 1
        return [*found[:2], *[None] * extras, *found[2:]]

    rows(op, reference, *cases, gradients=gradients)


def signs(weight, *_, quantize_zero_to=1):
    return np.where(weight == 0, quantize_zero_to, np.sign(weight))


def scaled_signs(axes):
    return lambda w, *_, **args: signs(w, **args) * np.abs(w).mean(axes, keepdims=True)


def inq(weight, indicators, num_bits=4, inq_iterations=()):
    fixed, sizes = indicators != 0, np.abs(weight)
    if inq_iterations == (0,):
        fixed[...] = True
    elif 0 in inq_iterations:
        fixed |= sizes >= np.sort(sizes[~fixed])[-((~fixed).sum() // 2)]
    top = nearest(sizes.max(), 2.0 ** np.arange(-9, 9))
    levels = np.append(top / 2 ** np.arange(2 ** (num_bits - 2)), 0)
    return np.where(fixed, nearest(sizes, levels) * np.sign(weight), weight)


W, IMAGE, FILTERS = (8, 2, 3), (2, 4, 3, 3), (4, 2, 2, 2)
SWEEP = {"pad": (1, 0), "stride": (2, 1), "dilation": (1, 2), "group": 2}
ZERO, STAGES = ["quantize_zero_to"], ["num_bits", "inq_iterations"]
STEPS = fixed(1, 2, 1, low=0.005, high=0.05), labels(3, 1, 1, classes=20, least=-20)

# fmt: off
rows("BinarySigmoid", lambda x: 1.0 * (x > 0), gradients=lambda dy, x: [dy * (abs(x) < 1) / 2])
rows("BinaryTanh", np.sign, gradients=lambda dy, x: [dy * (abs(x) < 1)])
rows("FixedPointQuantize", fixed_point,
    case(X), case(X, n=3, delta=0.3), case(X, sign=False, n=2, delta=0.4),
    case(X, n=2, delta=0.5, ste_fine_grained=False),
    gradients=fixed_point_gradients,
)
rows("Pow2Quantize", pow2,
    case(X), case(X, n=3, m=0), case(X, sign=False, n=2, m=-1),
    case(X, sign=False, with_zero=False, n=2),
    case(X, with_zero=False, n=2, ste_fine_grained=False),
    gradients=pow2_gradients,
)
rows("Prune", prune,
    case(X), case(X, rate=0), case(X, rate=0.4), case(X, rate=1),
    gradients=lambda dy, *_, **__: [dy],
)
rows("MinMaxQuantize", min_max,
    case(X, *ranges(1, 1, 1)), case(X, *ranges(1, 2, 1), ste_fine_grained=False, eps=3),
    case(X, *ranges(3, 1, 1), x_min_max=True), case(X, *ranges(1, 1, 1), ema=True),
    case(X, *ranges(1, 2, 1), x_min_max=True, ema=True, decay=0.5),
    gradients=min_max_gradients,
)
rows("QuantizeLinear", quantize_linear,
    case(X, *STEPS),
    case(X, STEPS[0], replace(STEPS[1], low=0),
         round_mode="HALF_TO_EVEN", narrow_range=True, dtype=2),
    gradients=lambda dy, x, scale, *_, **__: [dy / scale],
)
rows("DequantizeLinear", lambda x, scale, zero_point: (x - zero_point) * scale,
    case(X, *STEPS), case(X, (1, 2, 1), (3, 1, 1), nnabla="none"),
)
linear_rows("BinaryConnectAffine", ref.affine, signs, 1, ZERO,
    case(X, W, fixed(*W), (2, 3)),
    case(X, Values((4, 5), whole=True), fixed(4, 5), base_axis=2, quantize_zero_to=-1),
)
linear_rows("BinaryWeightAffine", ref.affine, scaled_signs(0), 2, ZERO,
    case(X, W, fixed(*W), fixed(2, 3), (2, 3)),
)
linear_rows("BinaryConnectConvolution", ref.convolution, signs, 1, ZERO,
    case(IMAGE, FILTERS, fixed(*FILTERS), (4,), **SWEEP),
)
linear_rows("BinaryWeightConvolution", ref.convolution, scaled_signs((1, 2, 3)), 2, ZERO,
    case(IMAGE, Values(FILTERS, whole=True), fixed(*FILTERS), fixed(4),
         quantize_zero_to=0, **SWEEP),
)
linear_rows("INQAffine", ref.affine, inq, 1, STAGES,
    case(X, W, labels(*W, classes=2), (2, 3)),
    case(X, W, labels(*W, classes=2), num_bits=3, inq_iterations=(0, 4)),
)
linear_rows("INQConvolution", ref.convolution, inq, 1, STAGES,
    case(IMAGE, FILTERS, labels(*FILTERS, classes=2), (4,), inq_iterations=(0,), **SWEEP),
)
# fmt: on
