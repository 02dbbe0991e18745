"""Training with more activations than a GPU can hold."""

from nevel.graph.parking import SwapInOutScheduler
