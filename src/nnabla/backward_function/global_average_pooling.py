"""The gradients of `global_average_pooling`, as functions of their own."""

from nevel.compat.gradient_classes import GlobalAveragePoolingDataGrad
from nevel.compat.gradient_rules import (
    global_average_pooling_backward,
    global_average_pooling_data_grad_backward,
)
