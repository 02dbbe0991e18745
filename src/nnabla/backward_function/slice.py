"""The gradients of `slice`, as functions of their own."""

from nevel.compat.gradient_classes import SliceDataGrad
from nevel.compat.gradient_rules import slice_backward, slice_data_grad_backward
