"""Timing a graph, function by function and as a whole."""

from nevel.measure.profile_csv import GraphProfilerCsvWriter
from nevel.measure.profilers import GraphProfiler, ProfileStat
from nevel.measure.stopwatch import convert_time_scale
