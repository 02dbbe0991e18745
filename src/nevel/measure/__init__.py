"""Looking into a graph: its structure, its values, and what it costs."""

from nevel.measure.acclat import calc_latency_all_modules
from nevel.measure.errors import MeasurementError, TableError
from nevel.measure.estimator import Estimator
from nevel.measure.flops import FLOPsEstimator
from nevel.measure.layer_latency import LatencyEstimator, LatencyGraphEstimator
from nevel.measure.machine import Machine
from nevel.measure.plan_latency import PlanEstimator
from nevel.measure.profilers import Profiler
from nevel.measure.sizes import MemoryEstimator, ParameterEstimator, PeakMemoryEstimator
from nevel.measure.table import LatencyTable
from nevel.measure.trace import write_trace

__all__ = [
    "Estimator",
    "FLOPsEstimator",
    "LatencyEstimator",
    "LatencyGraphEstimator",
    "LatencyTable",
    "Machine",
    "MeasurementError",
    "MemoryEstimator",
    "ParameterEstimator",
    "PeakMemoryEstimator",
    "PlanEstimator",
    "Profiler",
    "TableError",
    "calc_latency_all_modules",
    "write_trace",
]
