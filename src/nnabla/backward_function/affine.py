"""The gradients of `affine`, as functions of their own."""

from nevel.compat.gradient_classes import AffineDataGrad, AffineFilterGrad
from nevel.compat.gradient_rules import (
    affine_backward,
    affine_data_grad_backward,
    affine_filter_grad_backward,
)
