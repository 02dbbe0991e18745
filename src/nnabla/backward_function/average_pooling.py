"""The gradients of `average_pooling`, as functions of their own."""

from nevel.compat.gradient_classes import AveragePoolingDataGrad
from nevel.compat.gradient_rules import average_pooling_backward, average_pooling_data_grad_backward
