"""The gradients of `interpolate`, as functions of their own."""

from nevel.compat.gradient_classes import InterpolateDataGrad
from nevel.compat.gradient_rules import interpolate_backward, interpolate_data_grad_backward
