"""A backward pass hands over each gradient as soon as it is done with it, in every tier."""

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
from nnabla._variable import CommunicatorBackwardCallback


class Doubling(CommunicatorBackwardCallback):
    """Changes what it is handed, as a sum over two like ranks would."""

    def __init__(self, first):
        self.first, self.seen = first, []

    def on_gradient(self, gradient):
        self.seen.append(self.first.grad.storage.read().copy())
        gradient.modify()[...] *= 2


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("zeroed", [False, True])
def test_gradients_are_handed_over_complete_and_early(tier, dynamic, zeroed):
    rng = np.random.RandomState(0)
    x, first, tied, last = (nn.Variable.from_numpy_array(a, None, True) for a in rng.randn(4, 4, 4))
    leaves = x, first, tied, last

    def gradients(callback):
        with nn.auto_forward(dynamic):
            y = x
            for weight in first, tied, tied, last:
                y = F.tanh(F.affine(y, weight))
        for leaf in leaves:
            leaf.g = np.ones((4, 4), np.float32)
            if zeroed:
                leaf.grad.zero()
        if not dynamic:
            y.forward(clear_no_need_grad=True)
        y.backward(clear_buffer=True, communicator_callbacks=callback)
        return np.array([leaf.g for leaf in leaves])

    plain, callback = gradients(None), Doubling(first)
    np.testing.assert_allclose(gradients(callback), 2 * plain, rtol=1e-5)
    assert len(callback.seen) == 4
    assert not np.allclose(callback.seen[1], plain[1].ravel())  # the first layer was still to come


def test_only_a_communicator_s_callbacks_are_taken():
    with pytest.raises(TypeError, match="communicator_callbacks"):
        F.relu(nn.Variable((1,))).backward(communicator_callbacks=[print])
