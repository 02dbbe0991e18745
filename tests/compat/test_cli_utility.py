import numpy as np
import pytest

import nnabla as nn
from nnabla.utils.cli import utility


@pytest.mark.parametrize(
    ("text", "size"),
    [("12", 12), ("1k", 1024), ("1.5G", 15 * 10**8), ("4e9", 4 * 10**9), ("x", -1)],
)
def test_sizes(text, size):
    assert utility.str_to_num(text) == size


def test_data_is_set_or_refused_by_name():
    x = nn.Variable((2, 3), need_grad=True)
    utility.let_data_to_variable(x, np.arange(3, dtype=np.uint8), nn.Context())
    assert (x.d.tolist(), x.d.dtype, x.need_grad) == ([[0, 1, 2]] * 2, np.uint8, False)
    with pytest.raises(ValueError, match="'image' cannot feed 'x'"):
        utility.let_data_to_variable(x, np.ones(6), data_name="image", variable_name="x")
