"""Gradients as graphs."""

from nevel.compat.plain_functions import GradEndFunction
from nevel.functions.grad import Grad, grad
