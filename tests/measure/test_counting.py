import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.measure import (
    FLOPsEstimator,
    MeasurementError,
    MemoryEstimator,
    ParameterEstimator,
    PeakMemoryEstimator,
)
from tests.measure.test_latency import Part

PRODUCTS = {
    "affine": lambda x, **more: PF.affine(x, (3, 2), base_axis=2, **more),
    "grouped": lambda x, **more: PF.convolution(x, 6, (3, 2), stride=(2, 1), group=2, **more),
    "channel_last": lambda x, **more: PF.convolution(x, 5, (2, 3), channel_last=True, **more),
    "depthwise": lambda x, **more: PF.depthwise_convolution(x, (3, 3), multiplier=2, **more),
    "deconvolution": lambda x, **more: PF.deconvolution(x, 6, (3, 3), group=2, **more),
    "depthwise_deconvolution": lambda x, **more: PF.depthwise_deconvolution(x, (2, 3), **more),
}


@pytest.mark.parametrize("with_bias", [True, False])
@pytest.mark.parametrize("layer", PRODUCTS)
def test_flops_are_the_products_that_a_layer_really_sums(layer, with_bias):
    """On ones, and with weights of one, each output is the number of its products."""
    x = nn.Variable.from_numpy_array(np.ones((3, 4, 7, 6), np.float32))
    y = PRODUCTS[layer](x, with_bias=with_bias, w_init=nn.initializer.ConstantInitializer(1))
    y.forward()
    assert FLOPsEstimator().predict(y) == (2 * y.d[0] - (not with_bias)).sum()


def test_flops_add_up_and_an_unknown_function_needs_a_rule():
    x = nn.Variable((2, 3, 4, 4))
    y = F.max_pooling(F.relu(PF.batch_normalization(x)), (2, 2))
    y = F.batch_matmul(y, F.transpose(y, (0, 1, 3, 2)))
    known = 2 * 48 + 48 + 12 * 4 + 12 * 3
    assert FLOPsEstimator().get_estimation(y) == known
    inverse = F.batch_inv(F.reshape(y, (6, 2, 2)))
    with pytest.raises(MeasurementError, match="no rule for the FLOPs of BatchInv"):
        FLOPsEstimator().predict(inverse)
    assert FLOPsEstimator({"BatchInv": lambda f: 10}).predict(inverse) == known + 5


def test_a_shared_parameter_counts_once():
    class Twice(nn.Module):
        def call(self, x):
            return PF.batch_normalization(PF.affine(PF.affine(x, 5), 5))

    y = (module := Twice())(nn.Variable((8, 5), need_grad=True))
    assert ParameterEstimator().predict(y) == ParameterEstimator().predict(module) == 30 + 4 * 5


def test_only_the_chosen_modules_have_their_parameters_counted():
    chosen, other = (Part(parameters={"w": nn.Variable((size, 2))}) for size in (3, 50))
    other.is_active = False
    assert MemoryEstimator().get_estimation(Part(a=chosen, b=other)) == 6


def test_a_skip_connection_raises_the_peak():
    x = nn.Variable((10,))
    first = F.tile(x, (10,))
    last = F.exp(F.exp(F.reshape(first, (5, 20))))
    assert PeakMemoryEstimator().predict(last) == 4 * (10 + 2 * 100)
    assert PeakMemoryEstimator().predict(F.sum(last) + F.sum(first)) == 4 * (10 + 3 * 100)
