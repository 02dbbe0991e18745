"""Marks and ranges for NVIDIA's profilers."""

from nevel.compat.cuda.nvtx import Range, mark_A, range_pop, range_push
