"""Graphs, curves and histograms for TensorBoard. It needs the extra `tensorboard`."""

from nevel.parameters import get_parameters
from nevel.tracking.graphs import TBGraphWriter
