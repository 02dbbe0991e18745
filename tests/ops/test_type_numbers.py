import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
from nnabla.dtypes import int_to_np_dtype, np_dtpye_to_int

# From nnabla's dtypes.py, which has them on every system.
NUMBERS = {bool: 0, np.int8: 1, np.uint8: 2, np.int16: 3, np.uint16: 4, np.int32: 5, np.uint32: 6}
NUMBERS |= {np.int64: 9, np.uint64: 10, np.float32: 11, np.float64: 12}


def test_the_numbers_are_nnabla_s():
    for dtype, number in NUMBERS.items():
        assert np_dtpye_to_int[dtype] == number
        assert np.dtype(int_to_np_dtype[number]) == dtype


@pytest.mark.parametrize("dtype", [np.int32, np.intc, "int32", np.uint32, np.uintc])
def test_each_spelling_of_a_type_quantizes_alike(dtype):
    x, scale, zero = (nn.Variable.from_numpy_array(np.float32([v])) for v in (-70_000, 1, 0))
    y = F.quantize_linear(x, scale, zero, dtype=dtype)
    y.forward()
    expected = (5, -70_000) if np.dtype(dtype).kind == "i" else (6, 0)
    assert (y.parent.info.args["dtype"], y.d[0]) == expected
