"""Run the tests on other platforms, from Linux on x86-64.

    python release/check_platforms.py build/platforms
    python release/check_platforms.py build/platforms --only windows -- -x tests/engine

Each platform gets its own Python from conda-forge and its own wheels, which Wine or QEMU then runs.
They stay in the folder for the next run, and `FOLDER/PLATFORM/python` starts that Python. Whatever
follows `--` goes to pytest. A test that cannot run on a platform is skipped, with its reason.

This needs micromamba, and Debian's packages wine, wine64, qemu-user-static, locales and binutils.
"""

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar

ROOT = Path(__file__).resolve().parents[1]
PYTEST = "-m", "pytest", "-q", "-rfEs"


def run(*command: object) -> None:
    """Only a failure shows the command's output."""
    words = list(map(str, command))
    done = subprocess.run(words, cwd=ROOT, input="", capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(words)} failed:\n{done.stdout}{done.stderr}")


def manylinux(processor: str) -> list[str]:
    return [
        f"manylinux{glibc}_{processor}" for glibc in ("2014", "_2_24", "_2_26", "_2_27", "_2_28")
    ]


class Platform:
    """A Python for another platform, with the clone installed in it."""

    programs: ClassVar[list[str]]
    """What this machine needs to run it."""
    conda_name: str
    conda_packages: ClassVar[list[str]] = []
    wheel_tags: ClassVar[list[str]]
    wheels: ClassVar[list[str]] = []
    version: str
    site: str
    encoding = "utf-8"
    tilings: ClassVar[list[str]] = ["host"]

    def __init__(self, folder: Path) -> None:
        self.folder, self.prefix, self.python = folder, folder / "prefix", folder / "python"

    def set_up(self) -> None:
        """Make `self.python` a command that starts the Python in `self.prefix`."""
        raise NotImplementedError

    def build(self, requirements: list[str]) -> None:
        """Start afresh, unless the folder was built in the same way."""
        sources = Path(__file__), ROOT / "pyproject.toml", ROOT / "constraints.txt"
        recipe = repr([ROOT, self.version, requirements, *(each.read_bytes() for each in sources)])
        stamp, digest = self.folder / "built", hashlib.sha256(recipe.encode()).hexdigest()
        if stamp.exists() and stamp.read_text() == digest:
            return
        if stamp.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True)  # a folder that is not this script's own is left alone
        stamp.touch()
        run(
            *("env", "MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY=false"),
            *("micromamba", "create", "--yes", "--prefix", self.prefix, "--no-pyc"),
            *("--platform", self.conda_name, "--override-channels", "-c", "conda-forge"),
            *(f"python={self.version}", *self.conda_packages),
        )
        # To pip, 3.11 would mean 3.11.0, which is too old for some packages.
        [record] = self.prefix.glob(f"conda-meta/python-{self.version}.*.json")
        release = record.name.split("-")[1]
        run(
            *(sys.executable, "-m", "pip", "install", "--target", self.prefix / self.site),
            *("--no-compile", "--only-binary=:all:", "--python-version", release),
            *(f"--platform={tag}" for tag in self.wheel_tags),
            *("-c", "constraints.txt", *requirements, *self.wheels),
        )
        self.set_up()
        stamp.write_text(digest)

    def short_part(self) -> list[tuple[str, ...]]:
        """One random shape of each family of kernels, and one project from start to end."""
        guarded = [("-m", "tests.engine.guarded", each, "all", "200", "1") for each in self.tilings]
        return [*guarded, (*PYTEST, "tests/test_japanese_folder.py")]

    def passes(self, arguments: tuple[str, ...]) -> bool:
        """Run the platform's Python. Under Wine it refuses files as streams, so they are pipes."""
        with subprocess.Popen(
            [self.python, *arguments],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding=self.encoding,
            errors="replace",
        ) as process:
            process.stdin.close()
            for line in process.stdout:
                print(f"{self.folder.name}: {line}", end="", flush=True)
        return process.returncode == 0


def write_script(path: Path, *lines: str) -> None:
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)


class Windows(Platform):
    """A Japanese Windows, whose code page is 932."""

    programs: ClassVar = ["wine", "localedef", "ld"]
    conda_name = "win-64"
    wheel_tags: ClassVar = ["win_amd64"]
    wheels: ClassVar = ["colorama", "tzdata"]  # pip would ask whether Linux needs them
    version, site = "3.12", "Lib/site-packages"
    encoding = "cp932"
    tilings: ClassVar = ["host", "sse2"]

    def set_up(self) -> None:
        # Python can do without these two, which call functions that Wine 8 lacks.
        (self.prefix / "DLLs/_wmi.pyd").unlink()
        (self.prefix / self.site / "wine.pth").write_text("import _winapi; del _winapi.CopyFile2\n")
        # Extensions in Rust, such as pydantic's, need a library that Wine 8 lacks. This one passes
        # their only call on to RtlGenRandom, which has the same parameters.
        exports, library = self.folder / "random.def", self.prefix / "bcryptprimitives.dll"
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        run("ld", "-m", "i386pep", "--shared", "--entry=0", "-o", library, exports)
        # Linux's pip has noted where the clone is, without the drive that Windows needs.
        [origin] = (self.prefix / self.site).glob("nevel-*/direct_url.json")
        origin.write_text(origin.read_text().replace("file:///", "file:///Z:/"))
        run("localedef", "-i", "ja_JP", "-f", "UTF-8", self.folder / "ja_JP.UTF-8")
        variables = {
            "WINEPREFIX": self.folder / "wine",
            "WINEDEBUG": "-all",
            # NumPy and LiteRT need the real runtimes of C and C++, which conda-forge ships.
            # A crash opens no debugger.
            "WINEDLLOVERRIDES": "ucrtbase,msvcp140=n,b;winedbg.exe=",
            "WINEPATH": f"Z:{self.prefix}/Library/bin",
            "LOCPATH": self.folder,
            "LC_ALL": "ja_JP.UTF-8",
        }
        wine = ["env", *(f"{name}={value}" for name, value in variables.items()), "wine"]
        run(*wine, "winecfg", "-v", "win10")
        write_script(
            self.python,
            "unset NNABLA_PYTHON NEVEL_KERNEL_CACHE # those are Linux's",
            f'exec {shlex.join([*wine, f"{self.prefix}/python.exe"])} "$@"',
        )


class Emulated(Platform):
    """Linux on another processor. Its Python has this one's version, to share its bytecode."""

    version = sysconfig.get_python_version()
    site = f"lib/python{version}/site-packages"

    def emulator(self) -> list[str]:
        raise NotImplementedError

    def set_up(self) -> None:
        sources = (self.prefix / self.site).parent, ROOT / "src"
        run(sys.executable, "-m", "compileall", "-j0", "-x", "/(tests?|lib2to3)/", *sources)
        # Python takes the script for itself, so that the processes it starts are emulated too.
        script, real = self.prefix / "bin/python-emulated", self.prefix / "bin/python"
        command = shlex.join([*self.emulator(), "-0", str(script), str(real)])
        write_script(script, f'exec {command} "$@"')
        self.python.symlink_to(script)


class Arm(Emulated):
    """The processor of a Raspberry Pi 4."""

    programs: ClassVar = ["qemu-aarch64-static"]
    conda_name = "linux-aarch64"
    conda_packages: ClassVar = ["sysroot_linux-aarch64"]
    wheel_tags: ClassVar = manylinux("aarch64")
    description = (
        "Features\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
        "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n"
    )

    @property
    def system(self) -> Path:
        """QEMU looks for a file here before it looks in this machine's root."""
        return self.prefix / "aarch64-conda-linux-gnu/sysroot"

    def emulator(self) -> list[str]:
        return [*self.programs, "-cpu", "cortex-a72", "-L", str(self.system)]

    def set_up(self) -> None:
        super().set_up()
        for name in "libstdc++.so.6", "libgcc_s.so.1":  # which wheels expect of the system
            (self.system / "lib64" / name).symlink_to(self.prefix / "lib" / name)
        # With this machine's own, LLVM would not know the processor, and ONNX Runtime would crash.
        cores = (f"processor\t: {core}\n{self.description}\n" for core in range(os.cpu_count()))
        (self.system / "proc").mkdir()
        (self.system / "proc/cpuinfo").write_text("".join(cores))


class WithoutAvx(Emulated):
    """The oldest x86-64 that today's NumPy runs on."""

    programs: ClassVar = ["qemu-x86_64-static"]
    conda_name = "linux-64"
    wheel_tags: ClassVar = manylinux("x86_64")

    def emulator(self) -> list[str]:
        return [*self.programs, "-cpu", "Nehalem"]


PLATFORMS = {"arm": Arm, "windows": Windows, "no-avx": WithoutAvx}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the other Pythons")
    parser.add_argument("--only", nargs="+", choices=PLATFORMS, default=list(PLATFORMS))
    parser.add_argument("--short", action="store_true", help="only the part that CI runs")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, options = parser.parse_args(sys.argv[1:own]), sys.argv[own + 1 :]

    if arguments.short and options:
        parser.error("--short takes no arguments for pytest")

    platforms = [PLATFORMS[name](arguments.folder.resolve() / name) for name in arguments.only]
    needed = ["micromamba", *(program for each in platforms for program in each.programs)]
    if missing := [program for program in needed if not shutil.which(program)]:
        parser.error(f"these programs are not on PATH: {', '.join(missing)}")
    for name in "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX":
        os.environ.pop(name, None)
    os.environ.setdefault("OMP_NUM_THREADS", "2")  # so that the pool runs too

    requirements = ["-e", ".", "pytest"] if arguments.short else ["-e", ".[cpu,dev]"]
    jobs = [
        (platform, command)
        for platform in platforms
        for command in (platform.short_part() if arguments.short else [(*PYTEST, *options)])
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda platform: platform.build(requirements), platforms))
        outcomes = list(pool.map(lambda job: Platform.passes(*job), jobs))
    for (platform, command), passed in zip(jobs, outcomes, strict=True):
        print("ok  " if passed else "FAIL", f"{platform.folder.name}: python", shlex.join(command))
    return not all(outcomes)


if __name__ == "__main__":
    sys.exit(main())
