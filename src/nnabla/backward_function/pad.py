"""The gradients of `pad`, as functions of their own."""

from nevel.compat.gradient_classes import PadDataGrad
from nevel.compat.gradient_rules import pad_backward, pad_data_grad_backward
