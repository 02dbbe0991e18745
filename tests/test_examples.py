import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
STEPS = 61


def losses(output):
    lines = [line for line in output.splitlines() if line.startswith("step")]
    return np.array([re.findall(r"-?\d+\.\d+", line) for line in lines], float)


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["gan", "language_model", "trees"])
def test_an_example_trains_as_it_does_on_nnabla(oracle, name):
    program = f"import runpy; runpy.run_path({str(EXAMPLES / f'{name}.py')!r})['main']({STEPS})"
    ours = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ours.returncode == 0, ours.stderr
    expected = losses(oracle(program))
    assert len(expected) == 7 and np.ptp(expected, axis=0).min() > 0.05
    np.testing.assert_allclose(losses(ours.stdout), expected, rtol=1e-4, atol=1e-4)


def test_the_search_keeps_to_its_budget(use_tier, capsys):
    use_tier("interpret")
    search = runpy.run_path(str(EXAMPLES / "latency_search.py"))["main"]
    with pytest.raises(SystemExit, match="larger budget"):
        search(budget=0, candidates=1)
    search(budget=1e6, candidates=1, steps=1)
    assert "1 fit in" in (printed := capsys.readouterr().out) and "best: ((" in printed
