"""A CSV dataset and the files that it names, as one tar file."""

import io
import os
import tarfile
import time
from pathlib import Path

from nevel.base.progress import Listener
from nevel.data.csv_output import as_csv
from nevel.data.dataset import CsvDataset
from nevel.data.errors import MissingDataError
from nevel.data.loaders import names_file
from nevel.data.making.pictures import protect
from nevel.data.notation import as_text
from nevel.data.spelling import as_on_disk
from nevel.formats.atomic import atomic_write


def make_tar(source: Path, destination: Path, listener: Listener | None = None) -> None:
    """Write `index.csv`, whose cells name the files as `data/<12 digits>_<name>`, and those."""
    rows, members = _index(CsvDataset(source))
    protect([source, *members.values()], [destination])
    index, entry = as_csv(rows, "\r\n"), tarfile.TarInfo("index.csv")
    entry.size, entry.mtime = len(index), int(time.time())
    destination.parent.mkdir(parents=True, exist_ok=True)
    with (
        atomic_write(destination) as file,
        tarfile.open(fileobj=file, mode="w|", dereference=True) as archive,
    ):
        archive.addfile(entry, io.BytesIO(index))
        for done, (name, path) in enumerate(members.items(), start=1):
            archive.add(path, name)
            if listener:
                listener(f"file {done} of {len(members)}", done, len(members))


def _index(dataset: CsvDataset) -> tuple[list[list[str]], dict[str, Path]]:
    """The rows to store, and the files by their names in the archive."""
    rows = [list(map(as_text, dataset.headings))]
    members: dict[str, Path] = {}
    comments = [not heading or heading.startswith("#") for heading in dataset.headings]
    for sample, cells in enumerate(dataset.records()):
        for column, cell in enumerate(cells):
            if names_file(cell) and os.path.isfile(path := _local_file(dataset, cell)):
                cells[column] = f"data/{len(members):012}_{path.name}"
                members[cells[column]] = path
            elif comments[column]:
                cells[column] = as_text(cell)
            elif names_file(cell):
                place = f"{dataset.place([sample])}, column {column + 1}"
                raise MissingDataError(f"{place}: {cell} is not a file on this machine.")
        rows.append(cells)
    return rows, members


def _local_file(dataset: CsvDataset, cell: str) -> Path:
    return as_on_disk(Path(dataset.path).parent / cell.replace("\\", "/"))
