import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
import nnabla.solvers as S


def test_a_size_or_axis_loses_its_fraction():
    x = nn.Variable((5 / 2, np.float32(3.9)))
    assert x.shape == (2, 3)
    assert F.reshape(x, (7 / 2, -1)).shape == (3, 2)
    assert x[:, 3 / 2 :].shape == F.slice(x, [0, 3 / 2], [2, 3]).shape == (2, 2)
    assert F.softmax(x, 0.5).parent.info.args["axis"] == 0


@pytest.mark.parametrize("half", [np.float16(0.5), np.array(0.5), np.array([[0.5]])])
def test_an_array_of_one_element_is_a_number(half):
    filled = nn.NdArray((1,))
    filled.fill(half)
    assert F.mul_scalar(filled, half).data.tolist() == [0.25]
    assert S.Sgd(half).learning_rate() == 0.5


def test_an_argument_too_large_for_its_type():
    x = nn.NdArray((1,))
    assert F.pad(x, (1, 0), constant_value=-1e300).data.tolist() == [-np.inf, 0]
    assert F.pad(x, (1, 0), constant_value=3.4028235e38).data[0] == np.finfo(np.float32).max
    with pytest.raises(OverflowError, match="shift: `shifts`"):
        F.shift(x, (2**70,))


@pytest.mark.parametrize("size", [np.nan, np.inf, "2", None, np.ones(2), 1j])
def test_other_things_are_no_sizes(size):
    with pytest.raises(TypeError, match="sequence of integers"):
        nn.Variable((size,))
