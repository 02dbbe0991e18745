"""The gradients of `unpooling`, as functions of their own."""

from nevel.compat.gradient_classes import UnpoolingDataGrad
from nevel.compat.gradient_rules import unpooling_backward, unpooling_data_grad_backward
