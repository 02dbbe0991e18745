import csv
import itertools

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nnabla.utils.inspection import CpuTimerCallback, NanInfTracer, TimeProfiler, pprint


def variable(*values):
    return nn.Variable.from_numpy_array(np.float32([values]), need_grad=True)


def test_pprint_lists_functions_and_reaches_inner_variables(capsys):
    y = F.relu(PF.affine(variable(1, 2, 6), 1, w_init=np.ones((3, 1)), name="fc"))
    printer = pprint(y, forward=True, backward=True, summary=True, hidden=True, printer=True)
    assert capsys.readouterr().out.splitlines()[:4] == [
        "fc/affine/Affine(Affine) at depth 0 with base_axis=1",
        "    input 0: (1, 3), need_grad=True",
        "        data: median 2, mean 3, std 2.16025, min 1, max 6",
        "        grad: median 1, mean 1, std 0, min 1, max 1",
    ]
    affine, relu = printer.functions
    assert (relu["name"], affine["outputs"][0].d) == ("ReLU(ReLU)", 9)
    assert [printer.get_scope_name(v) for v in affine["inputs"]] == [None, *["fc/affine"] * 2]


def test_pprint_changes_nothing(capsys):
    x = variable(1)
    y = x * 2 + 1
    x.grad.zero()
    y.forward(clear_buffer=True)
    assert pprint(y, summary=True) is None
    assert x.grad.zeroing and "data: freed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("value", "flag", "word"), [(-1, "trace_nan", "NaN"), (0, "trace_inf", "infinity")]
)
def test_the_tracer_names_the_first_function_at_fault(value, flag, word):
    y, tracer = F.log(variable(value) * 2) + 1, NanInfTracer()
    with (
        pytest.raises(ValueError, match=rf"(?s)^Log \(rank 1\) gave {word} .*MulScalar, Log$"),
        tracer.trace(),
    ):
        y.forward(clear_buffer=True, function_post_hook=tracer.forward_post_hook)
    tracer.check()
    with NanInfTracer(**{flag: False}).trace() as blind:
        y.forward(function_post_hook=blind.forward_post_hook)


def test_the_tracer_follows_gradients():
    y, tracer = variable(0) ** 0.5 + 1, NanInfTracer(need_details=False)
    with tracer.trace():
        y.forward(function_post_hook=tracer.forward_post_hook)
    y.backward(function_post_hook=tracer.backward_post_hook)
    with pytest.raises(ValueError, match=r"^PowScalar .* infinity in the gradient of input 0\.$"):
        tracer.check()


def test_the_profiler_writes_means_by_scope_and_function(tmp_path, monkeypatch, capsys):
    clock = itertools.count()
    monkeypatch.setattr(CpuTimerCallback, "timer", staticmethod(clock.__next__))
    y, profiler = F.relu(F.relu(variable(1))), TimeProfiler("cpu", "0")
    hooks = {"function_pre_hook": profiler.pre_hook, "function_post_hook": profiler.post_hook}
    for _ in range(3):
        with profiler.scope("=step"):
            with profiler.scope("f"):
                y.forward(**hooks)
            y.backward(**hooks)
    profiler.calc_elapsed_time()
    profiler()
    assert "    5000.000 ms  f\n" in capsys.readouterr().out
    profiler.to_csv(tmp_path / "out")

    def table(name):
        return list(csv.reader((tmp_path / f"out/profile_{name}.csv").read_text().splitlines()))

    assert table("summary") == [
        ["scope", "time", "scale", "num"],
        ["'=step", "11000.0", "ms", "2"],
        ["f", "5000.0", "ms", "2"],
    ]
    header, *rows = table("detail")
    assert header[:2] + header[-3:] == ["scope", "original_key", "time_f", "scale_f", "num_f"]
    assert rows == [[f"ReLU_{i}", "ReLU", *["1000.0", "ms", "2"] * 2] for i in range(2)]
    with pytest.raises(RuntimeError, match=r"profiler\.scope"):
        y.forward(**hooks)
    with pytest.raises(KeyError, match="no scope 'g'"):
        profiler.calc_elapsed_time(["g"])
