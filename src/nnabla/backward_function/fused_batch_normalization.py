"""The gradients of `fused_batch_normalization`, as functions of their own."""

from nevel.compat.gradient_classes import FusedBatchNormalizationBackward
from nevel.compat.gradient_rules import (
    double_backward,
    fused_batch_normalization_backward,
    fused_batch_normalization_backward_backward,
)
