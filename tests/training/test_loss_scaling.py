import numpy as np
import pytest

import nnabla as nn
import nnabla.communicators as C
import nnabla.functions as F
import nnabla.solvers as S
from nnabla.experimental.mixed_precision_training import DynamicLossScalingUpdater


def updater(slope, **options):
    """For a weight of 1, and a loss in half precision whose gradient is `slope` squared."""
    weight = nn.Variable.from_numpy_array(np.ones(1, np.float32), need_grad=True)
    with nn.context_scope(nn.Context(["cpu:half"])):
        loss = F.sum(weight * slope * slope)
    (solver := S.Sgd(options.pop("rate", 1))).set_parameters({"w": weight})
    return DynamicLossScalingUpdater(solver, loss, **options), weight


def test_a_gradient_too_small_for_half_reaches_the_float32_weight():
    for scale, expected in (1, 1), (2**10, 1 - 2**-16):
        scaled, weight = updater(2**-13, scale=scale, rate=2**10)
        scaled.update()
        assert (weight.d.dtype, weight.d[0]) == (np.float32, expected)


def test_the_scale_falls_at_an_overflow_and_rises_when_nnabla_s_does():
    batches, scales = [], []
    scaled, _ = updater(100, N=2, rate=0, data_feeder=lambda: batches.append(1))
    for _ in range(5):
        scaled.update()
        scales.append(scaled.scale)
    assert (scales, len(batches)) == ([4, 4, 4, 8, 4], 7)


def test_batches_add_up_before_the_decay():
    (comm := C.Comm(nn.Context())).init()
    scaled, weight = updater(0.5, accum_grad=2, weight_decay=0.25, comm=comm)
    scaled.grads = [weight.grad]
    scaled.update()
    assert weight.d[0] == 1 - 2 * 0.25 - 0.25


def test_nan_at_every_scale_is_an_error():
    scaled, weight = updater(np.nan)
    with pytest.raises(RuntimeError, match="not finite at any of 101 scales"):
        scaled.update()
    assert weight.d[0] == 1
