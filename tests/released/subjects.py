"""What the stored files are about. Those of earlier releases depend on it, so only add to it."""

import numpy as np

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nnabla.utils.data_iterator import data_iterator_csv_dataset

ROWS, BATCH = 10, 4
PICTURES = np.random.RandomState(0).randint(0, 256, (ROWS, 1, 4, 4)).astype(np.uint8)
LABELS = (np.arange(ROWS) % 3).reshape(ROWS, 1)
SAMPLES = (PICTURES / 255).astype(np.float32)


def classify(x, training=False):
    h = PF.convolution(x, 2, (3, 3), with_bias=False, name="features")
    h = F.tanh(PF.batch_normalization(h, batch_stat=training, name="features"))
    return PF.affine(F.dropout(h, 0.25) if training else h, 3, name="scores")


def classify_in_numpy(weights):
    windows = np.lib.stride_tricks.sliding_window_view(SAMPLES, (3, 3), axis=(2, 3))
    h = np.einsum("nchwij,ocij->nohw", windows, weights["features/conv/W"])
    beta, gamma, mean, var = (weights[f"features/bn/{n}"] for n in ("beta", "gamma", "mean", "var"))
    h = np.tanh((h - mean) / np.sqrt(var + 1e-5) * gamma + beta).reshape(ROWS, -1)
    return h @ weights["scores/affine/W"].reshape(-1, 3) + weights["scores/affine/b"]


def scores():
    return classify(nn.Variable.from_numpy_array(SAMPLES))


def descend(solver, steps):
    """Train on all rows at once, with nothing random."""
    loss = F.mean(F.softmax_cross_entropy(scores(), nn.Variable.from_numpy_array(LABELS)))
    solver.set_parameters(nn.get_parameters(), reset=False, retain_state=True)
    for _ in range(steps):
        loss.forward()
        solver.zero_grad()
        loss.backward()
        solver.update()


def with_one_weight(solver):
    weight = nn.Variable.from_numpy_array(np.float32([0.5, -1, 2]), need_grad=True)
    solver.set_parameters({"layer/w": weight})
    return weight


def step(solver, weight, number):
    weight.g = np.sin(np.arange(3) + number)
    solver.update()


def shuffled_batches(csv_file):
    return data_iterator_csv_dataset(str(csv_file), BATCH, True, np.random.RandomState(1))


def weights_now():
    return {name: each.d.copy() for name, each in nn.get_parameters(grad_only=False).items()}


def weights_in(file):
    with nn.parameter_scope("", {}):
        nn.load_parameters(str(file))
        return weights_now()
