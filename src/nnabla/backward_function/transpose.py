"""The gradients of `transpose`, as functions of their own."""

from nevel.compat.gradient_classes import TransposeDataGrad
from nevel.compat.gradient_rules import transpose_backward, transpose_data_grad_backward
