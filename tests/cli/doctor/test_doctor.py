import base64
import hashlib
import json
import os
import sys

import pytest

from nevel.base import settings
from nevel.cli import main
from nevel.cli.doctor import checks as doctor
from nevel.cli.doctor import machine, packages, self_check, trials


def install(site, name, version, metadata="", files=()):
    """Leave the records of an installation in the folder `site`."""
    (folder := site / f"{name}-{version}.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{metadata}")
    rows = []
    for file in files:
        (site / file).parent.mkdir(exist_ok=True)
        (site / file).write_text(file)
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.encode()).digest()).decode()
        rows.append(f"{file},sha256={digest.rstrip('=')},{len(file)}\n")
    (folder / "RECORD").write_text("".join(rows))


def test_a_sound_installation_passes(capsys):
    assert main(["doctor", "--json"]) == 0
    found = {each["name"]: each for each in json.loads(capsys.readouterr().out)}
    assert {"numpy", "torch", "plot", "CPU", "threads", "kernel cache", "GPU"} <= set(found)
    assert found["native tier"]["status"] == found["interpreter"]["status"] == "ok"


def test_a_check_that_fails_is_reported_and_the_rest_go_on(monkeypatch, capsys):
    checks = {"first": lambda: 1 / 0, "second": lambda: [doctor.Finding("a", "b", "note", "Do c.")]}
    monkeypatch.setattr(doctor, "_SECTIONS", {"Part": checks})
    assert main(["doctor"]) == 255
    out, err = capsys.readouterr()
    assert [" ".join(line.split()) for line in out.splitlines()] == [
        "Part",
        "PROBLEM first ZeroDivisionError: division by zero",
        "note a b",
        "Do c.",
    ]
    assert "1 problem." in err


def test_one_cause_is_one_problem(monkeypatch, capsys):
    trial = doctor.Finding("trial", "ZeroDivisionError: division by zero", "problem", "Reinstall.")
    checks = {"first": lambda: 1 / 0, "second": lambda: 1 / 0, "third": lambda: [trial]}
    monkeypatch.setattr(doctor, "_SECTIONS", {"Part": checks})
    assert main(["doctor"]) == 255
    out, err = capsys.readouterr()
    assert out.count("not checked, because of the problem with first") == 2
    assert "Reinstall." not in out and "1 problem." in err


def test_libraries_and_extras_that_are_missing_or_too_old(tmp_path, monkeypatch):
    lines = [
        "Requires-Dist: sound>=1",
        "Requires-Dist: aged>=2",
        "Requires-Dist: elsewhere; sys_platform == 'none'",
        "Provides-Extra: inner",
        "Requires-Dist: absent>=3; extra == 'inner'",
        "Provides-Extra: outer",
        "Requires-Dist: nevel[inner]; extra == 'outer'",
    ]
    install(tmp_path, "nevel", "1", "\n".join(lines))
    install(tmp_path, "sound", "1.5")
    install(tmp_path, "aged", "1.9")
    monkeypatch.syspath_prepend(tmp_path)
    sound, aged = packages.libraries()
    assert (sound.text, sound.status, aged.status) == ("1.5", "ok", "problem")
    assert "1.9" in aged.text and "aged>=2" in aged.repair
    *extras, _graphviz = packages.extras()
    assert [(each.name, each.status) for each in extras] == [("inner", "note"), ("outer", "note")]
    assert all("absent>=3" in each.repair for each in extras)


@pytest.mark.parametrize("damage", [os.remove, lambda file: file.write_text("theirs")])
def test_files_that_another_package_has_touched(tmp_path, monkeypatch, damage):
    install(tmp_path, "nevel", "1", files=["nevel/__init__.py", "nnabla/solvers.py"])
    monkeypatch.setattr(packages, "PACKAGE", tmp_path / "nevel")
    assert [each.text for each in packages.own_files()] == ["all 2 are as installed"]
    damage(tmp_path / "nnabla/solvers.py")
    (found,) = packages.own_files()
    assert found.status == "problem" and "nnabla/solvers.py" in found.text
    assert "--force-reinstall --no-deps" in found.repair


def test_a_module_that_hides_nnabla(tmp_path, monkeypatch):
    (tmp_path / "nnabla.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nnabla", raising=False)
    (found,) = packages.nnabla_package()
    assert found.status == "problem" and str(tmp_path) in found.text


def test_the_kernel_cache(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir(0o700)
    (tmp_path / "own" / f"{'0' * 40}.kernel").write_bytes(bytes(2**19))
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", str(tmp_path / "own"))
    assert next(machine.kernel_cache()).text.endswith("1 file(s), 0.5 MiB")
    monkeypatch.setenv("NEVEL_KERNEL_CACHE", str(tmp_path / "file" / "below"))
    assert next(machine.kernel_cache()).status == "note"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import os; os.kill(os.getpid(), 9)", "crashed"),
        ("raise ImportError('built for another NumPy')", "built for another NumPy"),
    ],
)
def test_a_broken_library_fails_its_trial(tmp_path, monkeypatch, source, words):
    (tmp_path / "h5py.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    found = next(self_check.findings())
    assert found.status == "problem" and words in found.text and "h5py" in found.repair


def test_a_wrong_result_fails_its_trial(monkeypatch):
    monkeypatch.setattr(settings, "tier", settings.tier)
    monkeypatch.setattr(trials.F, "tanh", trials.F.sigmoid)
    with pytest.raises(ArithmeticError, match="differ from NumPy's"):
        trials.train("native")
