"""Variables from plain numbers, and back."""

import numpy as np

import nnabla as nn


def variable(values, dtype=np.float32, *, need_grad=False):
    return nn.Variable.from_numpy_array(np.array(values, dtype), need_grad=need_grad)


def value(result):
    """What an array holds, or what a variable holds after a forward pass."""
    if isinstance(result, nn.NdArray):
        return result.data
    result.forward()
    return result.d
