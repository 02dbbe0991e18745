"""Runs the races, and then redraws the manual's chart and tables. `python dev.py race` calls this.

Each race's results are kept as a file, so one race can be run again without the others.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.race.processes import ROOT
from benchmarks.race.program import RACES


def flags(name, arguments):
    race = RACES[name]
    yield from ("--nevel", sys.executable, "--peers", arguments.peers)
    yield from ("--catalogue", race.catalogue, "--json", arguments.results / f"{name}.json")
    if race.harness == "models":
        yield from ("--files", arguments.files, "--precision", race.precision)
    else:
        yield from ("--skip", arguments.skip)
    if arguments.nnabla and name == "core":
        yield from ("--nnabla", arguments.nnabla)


def run(module, *words):
    return subprocess.run([sys.executable, "-m", f"benchmarks.race.{module}", *words]).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"of: {', '.join(RACES)}")
    parser.add_argument("--peers", metavar="PYTHON", required=True, help="one that has the peers")
    parser.add_argument("--nnabla", metavar="PYTHON", help="one that has nnabla 1.39.0, for core")
    parser.add_argument("--skip", default="", help="peers to leave out of the networks' races")
    parser.add_argument("--files", type=Path, default=ROOT / "build/models", help="their folder")
    parser.add_argument("--results", type=Path, default=ROOT / "build/race", help="their folder")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.races) - set(RACES):
        parser.error(f"there is no race called {', '.join(sorted(unknown))}")

    arguments.results.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in arguments.races or RACES:
        print(f"\n{RACES[name].title}\n", flush=True)
        (arguments.results / f"{name}.json").unlink(missing_ok=True)
        if not RACES[name].can_run:
            print(f"Left out, because this processor lacks {RACES[name].needs}.")
        elif run(RACES[name].harness, *flags(name, arguments)):
            failed.append(name)
    status = run("report", arguments.results)
    return f"These races failed: {', '.join(failed)}" if failed else status


if __name__ == "__main__":
    sys.exit(main())
