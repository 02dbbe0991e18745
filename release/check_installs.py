"""Build nevel, install it in each way that users do, and train and run a model with each copy.

    python release/check_installs.py build/installs

Every case has a new environment outside the clone, no compiler on PATH and a home that cannot be
written. Pythons other than the one that runs this come from conda-forge, which takes micromamba,
mamba or conda. They stay in the folder for the next run. The git cases install the last commit.
This needs Linux.
"""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
FLOORS = dict(re.findall(r"([\w-]+)>=([\d.]+)", " ".join(PROJECT["dependencies"])))
TORCH = re.findall(r"^torch==.*", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
LIBRARIES = {
    "numpy1": ["numpy==1.26.*"],
    "numpy2": ["numpy==2.*"],
    "oldest": [f"{name}=={floor}" for name, floor in FLOORS.items()],
    "torch": TORCH,
}


class Case(NamedTuple):
    python: str
    libraries: str
    source: str

    def __str__(self) -> str:
        return "-".join(self)


# Each NumPy meets each source, and each Python that it exists for.
CASES = [
    Case("3.11", "oldest", "wheel"),
    Case("3.11", "numpy2", "sdist"),
    Case("3.12", "numpy1", "sdist"),
    Case("3.12", "numpy1", "git"),
    Case("3.12", "numpy2", "git"),
    Case("3.13", "numpy2", "wheel"),
    Case("3.11", "torch", "wheel"),
]


def run(*command: object, **options) -> str:
    """The command's output. A failure shows it."""
    words = list(map(str, command))
    done = subprocess.run(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if done.returncode:
        raise RuntimeError(f"{shlex.join(words)} failed:\n{done.stdout}")
    return done.stdout.strip()


def build(work: Path) -> dict[str, str]:
    """What to give pip, for each source. The wheel is made from the source archive."""
    tools, built = work / "tools", work / "dist"
    if not (tools / "bin/pyproject-build").exists():
        run(sys.executable, "-m", "venv", tools)
        run(tools / "bin/pip", "install", "build")
    shutil.rmtree(built, ignore_errors=True)
    run(tools / "bin/pyproject-build", "--outdir", built, ROOT)
    (wheel,), (archive,) = built.glob("*.whl"), built.glob("*.tar.gz")
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD")
    return {"wheel": str(wheel), "sdist": str(archive), "git": f"git+{ROOT.as_uri()}@{commit}"}


def python_of(version: str, work: Path) -> Path:
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        return Path(sys.executable)
    folder = work / f"python-{version}"
    if not (folder / "ready").exists():
        if not (conda := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)):
            raise RuntimeError(f"Python {version} takes micromamba, mamba or conda on PATH.")
        shutil.rmtree(folder, ignore_errors=True)
        channel = "--override-channels", "-c", "conda-forge"
        run(conda, "create", "--yes", "--prefix", folder, *channel, f"python={version}")
        (folder / "ready").touch()
    return folder / "bin/python"


class User:
    """Someone with a new environment, git, and a read-only home."""

    def __init__(self, folder: Path, python: Path, pip_cache: Path) -> None:
        self.folder, self.home, programs = folder, folder / "home", folder / "env/bin"
        run(python, "-m", "venv", programs.parent)
        (programs / "git").symlink_to(shutil.which("git") or "git")
        self.home.mkdir(mode=0o555)
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not re.match(r"(NEVEL|NNABLA|XDG|CONDA)_|(CC|CXX)$", name)
        } | {
            "PATH": str(programs),
            "HOME": str(self.home),
            "PIP_CACHE_DIR": str(pip_cache),
            # pip's settings, such as a mirror, stay those of whoever runs this.
            "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME", str(Path.home() / ".config")),
        }

    def run(self, *command: object) -> str:
        if os.geteuid() == 0:  # root ignores the permissions, but not a mount
            mount = f'{shutil.which("mount")} --bind -o ro "$HOME" "$HOME" && exec "$@"'
            command = (shutil.which("unshare"), "--mount", "/bin/sh", "-c", mount, "sh", *command)
        return run(*command, cwd=self.folder, env=self.environment)


@contextlib.contextmanager
def new_user(python: Path, work: Path) -> Iterator[User]:
    with tempfile.TemporaryDirectory(prefix="nevel-install-") as folder:
        yield User(Path(folder), python, work / "pip-cache")


def check(case: Case, source: str, work: Path) -> str:
    with new_user(python_of(case.python, work), work) as user:
        for script in "client.py", "trial.py", "ranks.py":
            shutil.copy(ROOT / "release" / script, user.folder)
        has_torch = case.libraries == "torch"
        wanted = f"{source}[torch]" if has_torch else source
        user.run("pip", "install", wanted, *LIBRARIES[case.libraries])
        user.run("python", "client.py")
        report = user.run("python", "trial.py", *["--torch"] if has_torch else [])
        if has_torch:
            meeting = "--standalone", "--local-addr", "127.0.0.1"
            user.run("torchrun", *meeting, "--nproc-per-node", 2, "ranks.py")
        return report.splitlines()[-1]


def main() -> int:
    cases = {str(case): case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the archives and the other Pythons")
    parser.add_argument("--only", nargs="+", choices=cases, default=cases, help="the cases to run")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    work = arguments.folder.resolve()
    sources, failures = build(work), 0
    for case in map(cases.get, arguments.only):
        try:
            print(f"ok    {case}: {check(case, sources[case.source], work)}", flush=True)
        except RuntimeError as error:
            print(f"FAIL  {case}: {error}", flush=True)
            failures += 1
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
