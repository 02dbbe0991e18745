"""The race's judgements and tables, on made-up results. Nothing is timed."""

import argparse
import json
import math

import pytest

pytest.importorskip("resource", reason="the races need Linux")

from benchmarks.race import networks, report, results
from benchmarks.race.processes import ROOT
from benchmarks.race.program import RACES


def row(ms, **more):
    return {"ms": ms, "peak_mb": 100, "first_s": 1, "wrong": []} | more


JOBS = {
    "ahead": {"nevel": row(1), "torch": row(8), "openvino": row(4)},
    "level": {"nevel": row(3), "torch": row(3)},
}


def status(jobs, *need):
    return results.conclude(jobs, argparse.Namespace(json=None, nevel="python", need=need))


def test_a_peer_that_gave_no_result_is_not_the_best():
    rows = {"nevel": row(2), "onnxruntime": row(6, error=0), "openvino": row(1, error=math.inf)}
    assert results.lead(rows) == 3


def test_the_status_needs_the_mean_and_the_worst():
    assert [status(JOBS, *need) for need in [(1.9, 1), (2.1, 1), (1.9, 1.1)]] == [0, 1, 1]


@pytest.mark.parametrize("nevel", [{}, {"nevel": row(1, wrong=["output"])}])
def test_a_wrong_or_missing_result_fails_and_has_no_lead(nevel):
    jobs = JOBS | {"broken": nevel | {"torch": row(9)}}
    assert status(jobs, 0, 0) == 1
    assert report.times(jobs).endswith("| failed |")
    assert "nevel failed on broken" in report.summary({"core": {"machine": "", "jobs": jobs}})


def test_the_audit_names_what_differs():
    reference = {"fourth": [1.0], "audit": {"output": [1.0], "w": [1.0], "b": [1.0]}}
    ours = {"fourth": [1.0], "audit": {"output": [1.01], "w": [1.01]}}
    assert list(networks.disagreements(ours, reference)) == ["output", "b"]


@pytest.mark.parametrize("can_run", [True, False])
def test_the_report_fills_the_manual_s_page(tmp_path, monkeypatch, can_run):
    """The last race has no results. Its table stays only if this processor could not run it."""
    monkeypatch.setattr(type(RACES["bfloat16"]), "can_run", can_run)
    page = tmp_path / "performance.md"
    page.write_bytes((ROOT / "docs/performance.md").read_bytes())
    for name in list(RACES)[:-1]:
        (tmp_path / f"{name}.json").write_text(json.dumps({"machine": "a mill", "jobs": JOBS}))
    monkeypatch.setattr("sys.argv", ["report", str(tmp_path), "--docs", str(tmp_path)])
    report.main()

    text = page.read_text(encoding="utf-8")
    assert text.count("| ahead | 1 | 8 | 4 | 4.00 |") == len(RACES) - 1
    assert text.count("| 2 | 2.00 | 1.00 | 4.00 |") == len(RACES) - 1
    assert text.count(report.NOT_RUN) == can_run
    assert ("| whisper-bfloat16 |" in text) is not can_run
    assert "Measured on a mill." in text
    assert "`torch.compile` did not take part in `wider`." in text
    assert "OpenVINO did not" not in text
    assert RACES["wider"].title in (tmp_path / "race.svg").read_text(encoding="utf-8")
