"""The gradients of `concatenate`, as functions of their own."""

from nevel.compat.gradient_classes import ConcatenateDataGrad
from nevel.compat.gradient_rules import concatenate_backward, concatenate_data_grad_backward
