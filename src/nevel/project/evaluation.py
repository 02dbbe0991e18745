"""Run a project's executors on a dataset, and write the table of results."""

import codecs
import csv
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nevel.base.logger import logger
from nevel.data import CsvDataset
from nevel.data.notation import as_text
from nevel.formats.atomic import atomic_write
from nevel.formats.errors import listing
from nevel.nnp.network import missing_parameters
from nevel.project.datasets import find_sources, reading
from nevel.project.errors import ProjectError, within
from nevel.project.executor import Executor
from nevel.project.outputs import OutputColumns
from nevel.project.progress import Listener, Progress
from nevel.project.project import Project


def evaluate(
    project: Project,
    dataset_uri: str,
    outdir: Path,
    *,
    table_name: str = "output_result.csv",
    subfolder: str = "",
    batch_size: int | None = None,
    absolute_paths: bool = False,
    listener: Listener | None = None,
) -> None:
    """Write each row of the dataset, followed by its outputs, to `table_name` in `outdir`."""
    with project.running():
        executors = _executors(project, batch_size)
        dataset = CsvDataset(dataset_uri, _normalizes(project, dataset_uri))

        headings, sources = list(dataset.headings), [dataset.records(absolute_paths)]
        numbers = itertools.count()
        for executor in executors:
            with within(f"the executor {executor.name!r}"):
                find_sources(executor.binding.data_names, [dataset])
            columns = [
                OutputColumns(name, output.shape[1:], next(numbers), outdir, subfolder)
                for name, output in zip(executor.names, executor.outputs, strict=True)
            ]
            headings += _headings(executor, columns)
            sources.append(_output_cells(executor, dataset, columns))

        table = outdir / table_name
        outdir.mkdir(parents=True, exist_ok=True)
        table.parent.mkdir(parents=True, exist_ok=True)
        if table.exists() and table.samefile(dataset.path):
            raise ProjectError(f"the results would replace the dataset {dataset.path}.")
        progress = Progress(outdir, "Evaluating", len(dataset), listener)
        with progress, atomic_write(table) as file:
            writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
            writer.writerow(map(as_text, headings))
            for done, parts in enumerate(zip(*sources, strict=True), start=1):
                writer.writerow(map(as_text, itertools.chain(*parts)))
                progress.update(done, f"row {done} of {len(dataset)}")
    logger.info("Wrote %d rows to %s.", len(dataset), table)


def _executors(project: Project, batch_size: int | None) -> list[Executor]:
    if not project.proto.executor:
        raise ProjectError("there is no executor to run.")
    executors = []
    for declared in project.proto.executor:
        with within(f"the executor {declared.name!r}"):
            if missing := missing_parameters(project.network(declared.network_name)):
                raise ProjectError(
                    f"there are no weights for {listing(missing)}. "
                    "Use a trained .nnp file, or give the weights with --param."
                )
            executors.append(Executor(project, declared, batch_size))
    return executors


def _normalizes(project: Project, uri: str) -> bool:
    """Images are scaled, unless an executor or the project's entry for this dataset says not to."""
    same = [d for d in project.proto.dataset if os.path.abspath(d.uri) == os.path.abspath(uri)]
    return not any(entry.no_image_normalization for entry in [*project.proto.executor, *same[-1:]])


def _headings(executor: Executor, columns: list[OutputColumns]) -> list[str]:
    if executor.repeat_evaluation_type != "std":
        return [heading for output in columns for heading in output.headings]
    # The console looks for this name.
    renamed = [c.headings if len(c.headings) > 1 else ["Uncertainty(Std)"] for c in columns]
    return list(itertools.chain(*renamed))


def _output_cells(
    executor: Executor, dataset: CsvDataset, columns: list[OutputColumns]
) -> Iterator[list[str]]:
    """The cells that one executor adds to each row. Rows from the top fill up the last batch."""
    batch_size = executor.binding.batch_size
    for first in range(0, len(dataset), batch_size):
        samples = np.arange(first, first + batch_size) % len(dataset)
        data = {name: dataset.take(name, samples) for name in executor.binding.data_names}
        with within(f"the executor {executor.name!r}"), reading([(dataset, samples)]):
            values = executor.run(data)
        for row in range(first, min(first + batch_size, len(dataset))):
            yield [
                cell
                for output, value in zip(columns, values, strict=True)
                for cell in output.cells(row, value[row - first])
            ]
