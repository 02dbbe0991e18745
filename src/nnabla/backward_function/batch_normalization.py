"""The gradients of `batch_normalization`, as functions of their own."""

from nevel.compat.gradient_classes import BatchNormalizationBackward
from nevel.compat.gradient_rules import (
    batch_normalization_backward,
    batch_normalization_backward_backward,
    double_backward_for_batch,
    double_backward_for_global,
)
