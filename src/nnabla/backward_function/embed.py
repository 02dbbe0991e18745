"""The gradients of `embed`, as functions of their own."""

from nevel.compat.gradient_classes import EmbedFilterGrad
from nevel.compat.gradient_rules import embed_backward, embed_filter_grad_backward
