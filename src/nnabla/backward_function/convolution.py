"""The gradients of `convolution`, as functions of their own."""

from nevel.compat.gradient_classes import ConvolutionDataGrad, ConvolutionFilterGrad
from nevel.compat.gradient_rules import (
    convolution_backward,
    convolution_data_grad_backward,
    convolution_filter_grad_backward,
)
