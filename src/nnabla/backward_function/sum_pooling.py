"""The gradients of `sum_pooling`, as functions of their own."""

from nevel.compat.gradient_classes import SumPoolingDataGrad
from nevel.compat.gradient_rules import sum_pooling_backward, sum_pooling_data_grad_backward
