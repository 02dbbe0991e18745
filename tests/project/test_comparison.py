from pathlib import Path

import numpy as np
import pytest


def differences(shop):
    return {(row[1], row[2]): float(row[3]) for row in shop.table("out/compare_with_cpu.csv")[1:]}


def test_the_same_project_differs_nowhere(shop):
    text = shop.project(shop.optimizer()).replace('"Constant"', '"Normal"')
    assert shop.run("compare_with_cpu", text) == 0
    assert {("forward", "loss"), ("backward", "w"), ("update", "w")} <= differences(shop).keys()
    assert not any(differences(shop).values())


def test_a_difference_shows_where_it_arises(shop, capsys):
    Path("other.nntxt").write_text(shop.project(shop.optimizer(rate=0.3)))
    assert shop.run("compare_with_cpu", shop.project(shop.optimizer()), "-c2", "other.nntxt") == 0
    step = 0.2 * 4 * np.mean(shop.X[:2] ** 2)
    found = {key: value for key, value in differences(shop).items() if value}
    assert found == {("update", "w"): pytest.approx(step, rel=1e-2)}
    assert "'w' (update)" in capsys.readouterr().out


def test_other_networks_are_refused(shop):
    text = shop.project(shop.optimizer())
    Path("other.nntxt").write_text(text.replace('"line"', '"slope"'))
    assert "they differ in 'line'" in shop.error("compare_with_cpu", text, "-c2", "other.nntxt")
