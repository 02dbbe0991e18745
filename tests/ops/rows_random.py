"""Rows for the random functions. Their references take numbers from the stream one at a time."""

import itertools
import math

import numpy as np

from tests.ops.reference import Stream
from tests.ops.table import X, case, positive, rows


class SingleStream(Stream):
    """The same for C++'s `float`, of which each takes one word."""

    def uniform(self):
        return self.word() / 2**32


def filled(number, stream=SingleStream):
    def reference(seed, shape=(), **args):
        source = stream(seed)
        return np.reshape([number(source, **args) for _ in range(math.prod(shape))], shape)

    return reference


def integer(stream, low=0, high=1):
    words_each = (2**32 - 1) // (high - low)
    while (value := low + stream.word() // words_each) >= high:
        pass
    return value


def johnk(stream, alpha=0.5, beta=0.5):
    while True:
        x, y = stream.uniform() ** (1 / alpha), stream.uniform() ** (1 / beta)
        if x + y <= 1:
            return x / (x + y)


def bernoulli(stream, p=0.5):
    return (stream.uniform() <= min(p, 1 - p)) == (p <= 0.5)


def choices(w, seed, shape=(), replace=True):
    """For each row of weights, a list of positions."""
    stream, found = Stream(seed), []
    for row in w.reshape(-1, w.shape[-1]):
        if replace:
            aims = [stream.uniform() * row.sum() for _ in range(math.prod(shape))]
            found.append([np.argmax(aim < row.cumsum()) for aim in aims])
        else:
            waits = [-math.log(stream.uniform()) / weight for weight in row]
            found.append(np.argsort(waits)[: math.prod(shape)])
    return found


def random_choice(x, w, seed, shape=(), replace=True):
    pairs = zip(x.reshape(-1, x.shape[-1]), choices(w, seed, shape, replace), strict=True)
    return np.reshape([row[places] for row, places in pairs], x.shape[:-1] + (shape or (1,)))


def random_choice_gradients(dy, x, w, **args):
    places = choices(w, **args)
    pairs = zip(places, dy.reshape(len(places), -1), strict=True)
    return [np.reshape([np.bincount(*pair, x.shape[-1]) for pair in pairs], x.shape)] * 2


def jittered(x, y_shape, base_axis, seed, count, source, outside=None):
    """`source(axis, position, word)` says where an output is from, on the last `count` axes."""
    stream, y = Stream(seed), np.empty(y_shape)
    words = [[stream.word() for _ in range(count)] for _ in np.ndindex(x.shape[:base_axis])]
    turns = itertools.cycle(words)
    current = next(turns)

    def fill(position, origin):
        nonlocal current
        if (axis := len(position) - x.ndim) == 0:
            y[position] = outside if None in origin else x[origin]
            return
        own = current
        for i in range(y_shape[axis]):
            fill((*position, i), (*origin, source(axis, i, own[axis]) if axis >= -count else i))
            if len(position) < base_axis % x.ndim:
                current = next(turns)

    fill((), ())
    return y


def random_crop(x, seed, shape=None, base_axis=1):
    shape = shape or x.shape

    def source(axis, position, word):
        return position + word % (x.shape[axis] - shape[axis] + 1)

    return jittered(x, x.shape[: -len(shape)] + shape, base_axis, seed, len(shape), source)


def random_flip(x, seed, axes=(-1,), base_axis=1):
    def source(axis, position, word):
        return -1 - position if word % 2 and {axis, axis + x.ndim} & set(axes) else position

    return jittered(x, x.shape, base_axis, seed, x.ndim, source)


def random_shift(x, seed, shifts=(0,), border_mode="nearest", constant_value=0, base_axis=1):
    def source(axis, position, word):
        mode = {"nearest": "edge", "reflect": "symmetric"}.get(border_mode, "constant")
        padded = np.pad(np.arange(x.shape[axis]) + 1, shifts[axis], mode)
        found = padded[position + 2 * shifts[axis] - word % (2 * shifts[axis] + 1)]
        return found - 1 if found else None

    return jittered(x, x.shape, base_axis, seed, len(shifts), source, constant_value)


def random_erase(x, seed, prob=0.5, n=1, share=True, channel_last=False, **args):
    stream, y = SingleStream(seed), x.copy()
    images = y.reshape(-1, *x.shape[-3:])
    images = np.moveaxis(images, -1, 1) if channel_last else images
    height, width = images.shape[2:]

    def within(name, low, high):
        low, high = args.get(name, (low, high))
        return low + (high - low) * stream.uniform()

    def span(size, extent):
        extent = min(int(extent), size)
        first = int(stream.uniform() * (size - extent + 1))
        return slice(first, first + extent + 1)

    patches = []
    for _, image in itertools.product(range(n), images):
        for planes in [image] if share else image[:, None]:
            area = within("area_ratios", 0.02, 0.4) * height * width
            aspect, chance = within("aspect_ratios", 0.3, 3.3333), stream.uniform()
            box = span(height, math.sqrt(area * aspect)), span(width, math.sqrt(area / aspect))
            patches += [planes[:, *box]] * (chance <= prob)
    for patch in patches:
        patch.flat = [within("replacements", 0, 255) for _ in range(patch.size)]
    return y


# fmt: off

rows("Rand", filled(lambda stream, low=0, high=1: low + (high - low) * stream.uniform()),
    case(seed=1), case(low=-2, high=5, shape=X, seed=2),
)
rows("Randint", filled(integer),
    case(seed=1), case(low=-3, high=4, shape=X, seed=2),
    case(low=-7, high=1_500_000_000, shape=X, seed=3),  # skips three words in ten
)
rows("Randn", filled(lambda stream, mu=0, sigma=1: mu + sigma * stream.normal()),
    case(seed=1), case(mu=3, sigma=0.5, shape=(3, 9), seed=2),
)
rows("RandBinomial", filled(bernoulli, Stream),
    case(shape=X, seed=1), case(p=0.2, shape=X, seed=2), case(p=0.7, shape=X, seed=3),
)
rows("RandBeta", filled(johnk), case(seed=1), case(alpha=1, beta=0.2, shape=X, seed=2))
rows("RandGamma", filled(lambda rng, k, theta: theta * rng.gamma(k), np.random.RandomState),
    case(k=2.5, theta=0.5, shape=X, seed=1, nnabla="none"),
)
rows("RandomChoice", random_choice,
    case((5,), positive(5), seed=1),
    case(X, positive(*X), shape=(2, 3), seed=2),
    case((3, 6), positive(3, 6), shape=(4,), replace=False, seed=3, nnabla="none"),
    gradients=random_choice_gradients,
)
rows("RandomCrop", random_crop,
    case((3, 2, 6, 7), shape=(3, 4), seed=1),
    case(X, seed=2),
    case((5, 4, 6), shape=(2, 3, 3), base_axis=0, seed=3),
    case((5, 4, 6), shape=(3, 2, 3), base_axis=-1, seed=4),
)
rows("RandomFlip", random_flip,
    case((6, 2, 3), seed=1),
    case((6, 2, 3, 2), axes=(-1, 2), seed=2),
    case((4, 3, 2), axes=(0, 1, 2), base_axis=2, seed=3),
    case(X, axes=(1,), base_axis=0, seed=1),
)
rows("RandomShift", random_shift,
    case((4, 2, 4, 5), shifts=(1, 2), seed=1),
    case(X, seed=2),
    case((5, 3, 4), shifts=(7, 2), border_mode="reflect", seed=3),
    case((5, 3, 4), shifts=(1, 0, 5), border_mode="constant", constant_value=-3, seed=4),
    case((3, 3, 4), shifts=(1, 1), border_mode="constant", base_axis=2, seed=5),
)
rows("RandomErase", random_erase,
    case((4, 2, 6, 7), seed=1),
    case((2, 3, 6, 5), prob=0.7, replacements=(3, 4), n=3, share=False, seed=2),
    case((2, 5, 9), prob=1, area_ratios=(0.5, 0.9), aspect_ratios=(1, 2), base_axis=0, seed=3),
    case((3, 5, 6, 2), prob=1, channel_last=True, seed=5, nnabla="none"),
)
rows("RandomErase", random_erase,
    case((2, 2, 1, 4, 4), prob=1, base_axis=-3, ste_fine_grained=False, inplace=True, seed=4),
    gradients=lambda dy, x, **args: [dy],
)
