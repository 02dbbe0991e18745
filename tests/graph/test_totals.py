import math

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F


@pytest.mark.parametrize("shape", [(3, 7), (5, 31, 29)])
def test_a_total_is_rounded_once_in_every_tier(tier, shape):
    rng, x = np.random.RandomState(0), nn.Variable(shape)
    total, mean = F.sum(x), F.mean(x)
    for scale in 10.0 ** rng.randint(-20, 20, 30):
        x.d = np.float32((rng.randn(*shape) + 0.3) * scale)
        nn.forward_all([total, mean])
        assert total.d == np.float32(math.fsum(x.d.ravel().tolist()))
        np.testing.assert_array_max_ulp(mean.d, total.d / np.float32(x.size), 1)


def test_a_total_of_extreme_terms(tier):
    x = nn.Variable((3,))
    total = F.sum(x)
    for terms in [0, 0, 0], [1, np.inf, 2], [np.nan, 1, 2], [2.0**126, 2.0**126, 0]:
        x.d = np.float32(terms)
        total.forward()
        np.testing.assert_equal(total.d, sum(terms))
