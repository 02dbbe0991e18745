"""Rows for the normalisations, the fused ops and the recurrent stacks, with their references."""

from dataclasses import dataclass

import numpy as np

from tests.ops import reference as ref
from tests.ops.table import Values, case, fixed, norm_terms, rows


@dataclass(frozen=True)
class Processes:
    """Stands in for a communicator."""

    size: int = 1

    def list_groups(self):
        return {"world": list(range(self.size)), "alone": [0]}

    def sum_over(self, group, tensor):
        return tensor


def fused_batch_normalization(x, *terms, **args):
    y, *statistics = ref.batch_normalization(x, *terms[:4], **args)
    return [np.maximum(sum(terms[4:], y), 0), *statistics]


def fused_convolution(x, weight, *rest, pad=(0, 0), nonlinearity="relu", **args):
    def taken(*names):
        return {name: args[name] for name in names if name in args}

    widths = np.reshape(pad, (-1, 2)) if len(pad) > weight.ndim - 2 else np.c_[pad, pad]
    last, rest = args.get("channel_last", False), list(rest)
    widths = [(0, 0), *widths, (0, 0)] if last else [(0, 0), (0, 0), *widths]
    mode = args.get("pad_mode", "constant").replace("repeat", "edge")
    fill = {"constant_values": args.get("constant_value", 0)} if mode == "constant" else {}
    bias = [rest.pop(0)] if rest and rest[0].ndim == 1 else []
    sweep = taken("stride", "dilation", "group", "channel_last")
    y = ref.convolution(np.pad(x, widths, mode, **fill), weight, *bias, **sweep)
    if len(rest) >= 4:
        options = taken("eps", "batch_stat")
        y, *_ = ref.batch_normalization(y, *rest[:4], axes=[-1 if last else 1], **options)
        del rest[:4]
    return ACTIVATIONS[nonlinearity](sum(rest, y), *args.get("nonlinearity_args", ()))


ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": ref.sigmoid,
    "tanh": np.tanh,
    "leaky_relu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "elu": lambda x, alpha: ref.selu(x, 1, alpha),
}


def sync_batch_normalization(*inputs, comm, group="world", **args):
    return ref.batch_normalization(*inputs, **args)


def mean_subtraction(x, rmean, t, base_axis=1, update_running_mean=True):
    if update_running_mean:
        rmean = (rmean * t + x.mean(tuple(range(base_axis % x.ndim)))) / (t + 1)
    return x - rmean


def tensor_normalization(*inputs, axes=(1,), **args):
    return ref.layer_normalization(*inputs, batch_axis=axes, **args)


def instance_normalization(*inputs, channel_axis=1, batch_axis=(0,), **args):
    return ref.layer_normalization(*inputs, batch_axis=(*batch_axis, channel_axis), **args)


def weight_standardization(w, channel_axis=0, eps=1e-5):
    return ref.layer_normalization(
        w, batch_axis=(channel_axis,), eps=eps, no_scale=True, no_bias=True
    )


def group_normalization(x, *terms, num_groups=1, channel_axis=1, batch_axis=(0,), **args):
    axis = channel_axis % x.ndim
    split = [np.stack(np.split(each, num_groups, axis), axis) for each in (x, *terms)]
    kept = (*(each % x.ndim for each in batch_axis), axis)
    y, *statistics = ref.layer_normalization(*split, batch_axis=kept, **args)
    return [y.reshape(x.shape), *statistics]


def norm_normalization(x, p=2, axes=None, eps=1e-12):
    return x / (np.sum(np.abs(x) ** p, axes, keepdims=True) + eps) ** (1 / p)


def weight_normalization(w, g, dim=0, eps=1e-12):
    slices = zip(np.moveaxis(w, dim, 0), g, strict=True)
    return np.stack([each * size / np.sqrt(np.sum(each**2) + eps) for each, size in slices], dim)


def spectral_norm(w, u, dim=0, itr=1, eps=1e-12, test=False, output_u=False):
    matrix, left = np.moveaxis(w, dim, 0).reshape(u.size, -1), u.ravel()
    for _ in range(itr):
        right = matrix.T @ left / np.sqrt(np.sum((matrix.T @ left) ** 2) + eps)
        left = matrix @ right / np.sqrt(np.sum((matrix @ right) ** 2) + eps)
    return [w / (left @ matrix @ right), u]


def rnn_step(x, h, w, b, nonlinearity="tanh"):
    total = np.hstack([x, h]) @ w.T + b
    return [np.tanh(total) if nonlinearity == "tanh" else np.maximum(total, 0)]


def lstm_step(x, h, c, w, b):
    i, f, g, o = (np.hstack([x, h]) @ w[gate].T + b[gate] for gate in range(4))
    c = ref.sigmoid(f) * c + ref.sigmoid(i) * np.tanh(g)
    return [ref.sigmoid(o) * np.tanh(c), c]


def gru_step(x, h, w, b):
    r, z = (ref.sigmoid(np.hstack([x, h]) @ w[gate].T + b[gate]) for gate in range(2))
    on_x, on_h = np.hsplit(w[2], [x.shape[1]])
    return [(1 - z) * np.tanh(x @ on_x.T + b[2] + r * (h @ on_h.T + b[3])) + z * h]


def stack(step, states=1):
    def run(x, *inputs, num_layers=1, bidirectional=False, dropout=0, training=True, **args):
        finals, (first, *rest) = np.array(inputs[:states]), inputs[states:]
        weights = [first, *(rest.pop(0) if num_layers > 1 else [])]
        biases = rest[0] if rest else np.zeros((num_layers, 2, 1 if step is rnn_step else 4))
        for layer, weight in enumerate(weights):
            y = np.empty((*x.shape[:2], 1 + bidirectional, finals.shape[-1]))
            for way, times in enumerate([range(len(x)), range(len(x))[::-1]][: 1 + bidirectional]):
                state = finals[:, layer, way]
                for t in times:
                    state[...] = step(x[t], *state, weight[way], biases[layer, way], **args)
                    y[t, :, way] = state[0]
            x = y.reshape(*x.shape[:2], -1)
        return [x, *finals]

    return run


def stack_case(gates, states=1, bias=True, **args):
    """Four steps, a batch of 2, 5 features and 3 hidden ones."""
    layers, ways = args.get("num_layers", 1), 1 + args.get("bidirectional", False)
    shapes = [(4, 2, 5), *[(layers, ways, 2, 3)] * states, (ways, *gates, 3, 8)]
    shapes += [(layers - 1, ways, *gates, 3, 3 * ways + 3)] * (layers > 1)
    shapes += [(layers, ways, *[4] * len(gates), 3)] * bias
    inputs = [Values(shape, -1, 1, need_grad=args.get("training", True)) for shape in shapes]
    return case(*inputs, n_outputs=1 + states, **args)


def stack_cases(gates, states=1):
    return [
        stack_case(gates, states),
        stack_case(gates, states, bias=False, bidirectional=True),
        stack_case(gates, states, bias=False, num_layers=2),
        stack_case(gates, states, num_layers=3, bidirectional=True),
        stack_case(gates, states, num_layers=2, dropout=0.5, training=False),
    ]


# fmt: off

X = (4, 3, 2)
rows("FusedBatchNormalization", fused_batch_normalization,
    case(X, *norm_terms(1, 3, 1)),
    case(X, *norm_terms(1, 3, 1), X, decay_rate=0.6, eps=0.1),
    case(X, *norm_terms(1, 1, 2), X, axes=(2,), batch_stat=False),
    case(X, *norm_terms(1, 3, 1), (4, 1, 2), nnabla="forward"),
    case(X, *norm_terms(1, 3, 1), X, n_outputs=3, nnabla="forward"),
)
CONVOLVED = (2, 2, 4, 3), (4, 2, 2, 2)
rows("FusedConvolution", fused_convolution,
    case(*CONVOLVED),
    case(*CONVOLVED, (4,), pad=(1, 2), constant_value=1.5, nonlinearity="relu6"),
    case(*CONVOLVED, (2, 4, 3, 2), nonlinearity="leaky_relu", nonlinearity_args=(0.3,)),
    case(*CONVOLVED, (4,), (2, 4, 4, 4), pad=(1, 0, 0, 2), pad_mode="repeat", nonlinearity="tanh"),
    case(*CONVOLVED, *norm_terms(1, 4, 1, 1), pad=(4, 1), stride=(2, 1), pad_mode="reflect",
         decay_rate=0.6, nonlinearity="elu", nonlinearity_args=(0.3,)),
    case((2, 4, 6), (2, 2, 2), *norm_terms(1, 2, 1), (2, 2, 4), pad=(0,), dilation=(2,), group=2,
         batch_stat=False, eps=0.1, nonlinearity="identity"),
    case((2, 4, 3, 2), (4, 2, 2, 2), (4,), *norm_terms(1, 1, 1, 4), (2, 5, 2, 4), pad=(1, 0),
         channel_last=True, nonlinearity="sigmoid", nnabla="none"),
)
rows("SyncBatchNormalization", sync_batch_normalization,
    case(X, *norm_terms(1, 3, 1), comm=Processes(), nnabla="none"),
    case(X, *norm_terms(1, 3, 1), comm=Processes(2), group="alone", n_outputs=3, nnabla="none"),
    case(X, *norm_terms(1, 1, 2), comm=Processes(2), axes=(2,), batch_stat=False, nnabla="none"),
)

# The gradient leaves out a term of the order 1 / t. `test_state.py` has it for a small t.
LATE = fixed(1, low=60000, high=65000, whole=True)
rows("MeanSubtraction", mean_subtraction,
    case(X, fixed(3, 2), LATE),
    case(fixed(*X), fixed(2), fixed(1, low=0, high=4, whole=True), base_axis=-1),
    case(fixed(*X), fixed(*X), fixed(1, low=1, high=4, whole=True), base_axis=0),
    case(X, fixed(3, 2), LATE, update_running_mean=False),
)

rows("GroupNormalization", group_normalization,
    case((2, 6, 3), (1, 6, 1), (1, 6, 1), num_groups=3),
    case((2, 3, 2, 4), (1, 1, 1, 4), (1, 1, 1, 4), num_groups=2, channel_axis=-1, n_outputs=3),
    case((2, 3, 8), (1, 1, 8), num_groups=2, channel_axis=2, batch_axis=(0, -2), no_scale=True),
    case((4, 3, 2), (4, 1, 1), num_groups=2, channel_axis=0, batch_axis=(2,), no_bias=True),
    case((3, 4), eps=0.1, no_scale=True, no_bias=True),
)
rows("InstanceNormalization", instance_normalization,
    case((2, 3, 5), (1, 3, 1), (1, 3, 1)),
    case((2, 4, 3), (2, 1, 3), (1, 1, 3), channel_axis=-1, eps=0.1, n_outputs=3),
    case((2, 2, 3, 4), (2, 1, 3, 1), channel_axis=2, batch_axis=(0, 1), no_bias=True),
    case((2, 3, 5), (2, 3, 1), no_scale=True),
)
rows("TensorNormalization", tensor_normalization,
    case(X, (1, 3, 1), (1, 3, 1)),
    case((2, 5, 3), (2, 1, 3), (2, 1, 3), axes=(0, 2), eps=0.1, n_outputs=3),
    case(X, axes=(0,), no_scale=True, no_bias=True),
)
rows("WeightStandardization", weight_standardization,
    case(X), case(X, channel_axis=-1, eps=0.1, n_outputs=3),
)

rows("NormNormalization", norm_normalization,
    case(X), case(X, p=1, axes=(1,)), case(X, p=2.5, axes=(0, 2)),
    case(X, axes=(-1,)), case(X, eps=0.5, nnabla="none"),
)
rows("WeightNormalization", weight_normalization,
    case(X, (4,)), case(X, (2,), dim=-1, eps=0.1), case((3,), (3,), eps=0.5, nnabla="none"),
)
# With its vectors held constant, the gradient is exact once they have converged.
rows("SpectralNorm", spectral_norm,
    case(Values(X, 0, 2), fixed(4, low=0), itr=12),
    case(Values(X, 0, 2), fixed(3, low=0), dim=1, itr=12, output_u=True, n_outputs=2),
    case(fixed(*X), fixed(2), dim=2, eps=0.1),
    case(fixed(*X), fixed(4), itr=2, test=True),
    case(fixed(*X), fixed(1, 2), dim=-1, nnabla="none"),
)

rows("RNN", stack(rnn_step), *stack_cases(()), stack_case((), num_layers=2, nonlinearity="relu"))
rows("LSTM", stack(lstm_step, states=2), *stack_cases((4,), states=2))
rows("GRU", stack(gru_step), *stack_cases((3,)))
