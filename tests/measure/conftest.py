import pytest

from nevel.engine import profile
from nevel.graph.python_function import PythonFunction
from nevel.measure import stopwatch
from nevel.measure.timing import CpuTimerCallback
from tests.scopes import empty_scope  # noqa: F401


@pytest.fixture
def clock(monkeypatch):
    """A clock that stands still but for `clock.advance`, so that times are known exactly."""

    class Clock:
        now = 0.0

        def advance(self, seconds):
            self.now += seconds

        def perf_counter(self):
            return self.now

    clock = Clock()
    monkeypatch.setattr(stopwatch, "time", clock)
    monkeypatch.setattr(profile, "time", clock)
    monkeypatch.setattr(CpuTimerCallback, "timer", staticmethod(clock.perf_counter))
    return clock


@pytest.fixture
def wait(clock):
    """`wait(x, seconds)` copies `x`, and takes that long. Its backward pass takes double."""

    class Wait(PythonFunction):
        def __init__(self, seconds):
            self.seconds, self.args = seconds, {"seconds": seconds}

        def min_outputs(self):
            return 1

        def setup_impl(self, inputs, outputs):
            outputs[0].reset_shape(inputs[0].shape, True)

        def forward_impl(self, inputs, outputs):
            if self.seconds is None:
                raise OSError("out of order")
            clock.advance(self.seconds)
            outputs[0].d = inputs[0].d

        def backward_impl(self, inputs, outputs, propagate_down, accum):
            clock.advance(2 * self.seconds * any(propagate_down))

    return lambda x, seconds: Wait(seconds)(x)
