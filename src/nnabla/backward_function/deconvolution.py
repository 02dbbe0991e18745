"""The gradients of `deconvolution`, as functions of their own."""

from nevel.compat.gradient_classes import DeconvolutionDataGrad, DeconvolutionFilterGrad
from nevel.compat.gradient_rules import (
    deconvolution_backward,
    deconvolution_data_grad_backward,
    deconvolution_filter_grad_backward,
)
