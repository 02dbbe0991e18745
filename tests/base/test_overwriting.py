import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import nevel
import nnabla
from nevel.base import installation
from tests.cli.doctor.test_doctor import install


def python(site, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("owner", "file"),
    [("nnabla", "nnabla/_init.abi3.so"), ("nnabla_ext_cuda120", "nnabla_ext/cuda/init.pyd")],
)
def test_a_mixture_is_refused_with_its_repair(tmp_path, owner, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file.partition("/")[0] / "__init__.py").touch()
    (tmp_path / "nnabla").mkdir(exist_ok=True)
    shutil.copy(nnabla.__file__, tmp_path / "nnabla")
    install(tmp_path, owner, "1.39.0", files=[file])
    install(tmp_path, "bystander", "1", files=["bystander/fast.so"])
    imported = python(tmp_path, "-c", "import nnabla")
    commanded = python(tmp_path, "-m", "nevel.cli", "version")
    assert (imported.returncode, commanded.returncode) == (1, 0)
    for done in imported, commanded:
        found, remove, restore, protect = done.stderr.splitlines()[-4:]
        assert str(tmp_path / file) in found
        assert remove.endswith(f"pip uninstall --yes {owner}")
        assert "--force-reinstall --no-deps" in restore
        assert str(installation.PLACEHOLDER) in protect


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (None, ["nevel==7"]),
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, ["--editable", f"{os.sep}a b"]),
        ({"url": "file:///nevel.whl", "archive_info": {}}, [f"{os.sep}nevel.whl"]),
        ({"url": "file://localhost/n", "dir_info": {}}, [f"{os.sep}n"]),
        ({"url": "file://server/share/n", "dir_info": {}}, [os.path.normpath("//server/share/n")]),
        ({"url": "file:///n", "vcs_info": {"vcs": "git", "commit_id": "c1"}}, ["git+file:///n@c1"]),
    ],
)
def test_nevel_is_installed_again_from_where_it_came(tmp_path, monkeypatch, record, expected):
    install(tmp_path, "nevel", "7")
    if record:
        (tmp_path / "nevel-7.dist-info/direct_url.json").write_text(json.dumps(record))
    monkeypatch.syspath_prepend(tmp_path)
    assert installation.source() == expected


def test_the_placeholder_has_the_version_of_the_interface():
    project = tomllib.loads(Path(installation.PLACEHOLDER, "pyproject.toml").read_text())["project"]
    assert (project["name"], project["version"]) == ("nnabla", f"{nevel.INTERFACE_VERSION}+nevel")
