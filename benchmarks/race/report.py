"""Turns the races' stored results into the chart, and into the tables of docs/performance.md.

    python -m benchmarks.race.report [FOLDER]

In the page, each table lies between `<!-- race: NAME -->` and `<!-- end -->`.
"""

import argparse
import json
import re
import statistics
import sys
from pathlib import Path

from benchmarks.race import chart
from benchmarks.race.processes import ROOT
from benchmarks.race.program import RACES
from benchmarks.race.results import lead, leads

CONTESTANTS = {
    "nevel": "nevel",
    "nnabla": "nnabla",
    "torch": "PyTorch",
    "torch-compile": "`torch.compile`",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}
PEERS = {
    "networks": ("torch-compile", "onnxruntime", "openvino"),
    "models": ("onnxruntime", "openvino"),
}
SLOT = re.compile(r"(<!-- race: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
NOT_RUN = "This race has not been run on the current code."


def markdown(header, rows):
    rule = "|---|" + "--:|" * (len(header) - 1)
    first, *rest = (f"| {' | '.join(cells)} |" for cells in [header, *rows])
    return "\n".join([first, rule, *rest])


def by_contestant(jobs, cell):
    """A header, and a row for each job with `cell` of each contestant's result."""
    present = [name for name in CONTESTANTS if any(name in rows for rows in jobs.values())]
    body = [
        [job, *(cell(rows[name]) if name in rows else "" for name in present)]
        for job, rows in jobs.items()
    ]
    return ["Job", *(CONTESTANTS[name] for name in present)], body


def times(jobs):
    header, body = by_contestant(jobs, lambda row: f"{float(format(row['ms'], '.3g')):,g}")
    for cells, rows in zip(body, jobs.values(), strict=True):
        cells.append(f"{found:.2f}" if (found := lead(rows)) else "failed")
    return markdown([*header, "Lead"], body)


def summary(stored):
    body = []
    for name, race in stored.items():
        found = leads(race["jobs"]).values()
        figures = [statistics.geometric_mean(found), min(found), max(found)] if found else []
        cells = [f"{figure:.2f}" for figure in figures] or ["failed"] * 3
        body.append([f"{RACES[name].title} (`{name}`)", str(len(race["jobs"])), *cells])
    machines = "; ".join(dict.fromkeys(race["machine"] for race in stored.values()))
    table = markdown(["Race", "Jobs", "Mean lead", "Worst lead", "Best lead"], body)
    return f"{table}\n\n" + "\n".join([f"Measured on {machines}.", *caveats(stored)])


def caveats(stored):
    """What would otherwise make a mean look better than it is."""
    for name, race in stored.items():
        ran = {contestant for rows in race["jobs"].values() for contestant in rows}
        for peer in PEERS[RACES[name].harness]:
            if peer not in ran:
                yield f"{CONTESTANTS[peer]} did not take part in `{name}`."
        for job, rows in race["jobs"].items():
            if not lead(rows):
                yield f"nevel failed on {job}, which the mean of `{name}` leaves out."


def tables(stored):
    """By the name of their place in the page."""
    sampled = {
        job: rows
        for name in ("core", "published")
        if name in stored
        for job, rows in stored[name]["jobs"].items()
    }
    found = {"summary": summary(stored)}
    found |= {name: times(race["jobs"]) for name, race in stored.items()}
    for name in (name for name in stored if RACES[name].needs):
        found[name] += f"\n\nMeasured on {stored[name]['machine']}."
    if sampled:
        found["memory"] = markdown(*by_contestant(sampled, lambda row: f"{row['peak_mb']:,.0f}"))
        found["start"] = markdown(*by_contestant(sampled, lambda row: f"{row['first_s']:.1f}"))
    return found


def filled(page, found):
    def table(slot):
        if (name := slot[2]) in RACES and name not in found and not RACES[name].can_run:
            return slot[0]  # which names the machine that could
        return f"{slot[1]}\n{found.get(name, NOT_RUN)}\n\n{slot[3]}"

    return SLOT.sub(table, page)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "build/race")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="the manual's folder")
    arguments = parser.parse_args()
    files = {name: arguments.folder / f"{name}.json" for name in RACES}
    stored = {name: json.loads(file.read_bytes()) for name, file in files.items() if file.exists()}
    dots = {RACES[name].title: list(leads(race["jobs"]).values()) for name, race in stored.items()}
    if not any(dots.values()):
        sys.exit(f"{arguments.folder} has no results of nevel's.")

    found, page = tables(stored), arguments.docs / "performance.md"
    for name, table in found.items():
        print(f"\n{name}\n\n{table}")
    page.write_text(filled(page.read_text(encoding="utf-8"), found), encoding="utf-8")
    chart.draw({title: row for title, row in dots.items() if row}, arguments.docs / "race.svg")


if __name__ == "__main__":
    main()
