"""Profiling a Python function."""

from nevel.measure.function_profile import FunctionProfile, profile
