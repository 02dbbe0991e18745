"""From a dataset or a cache to a new cache folder, without harm to what is there."""

from pathlib import Path

from nevel.base.logger import logger
from nevel.base.progress import Listener
from nevel.data.creation import CreateCache, cache_files, write_folder
from nevel.data.errors import DataError
from nevel.data.locations import extension, locate
from nevel.data.sources import CacheDataSource
from nevel.data.spelling import is_litter


def convert(
    source: str,
    destination: Path,
    *,
    replace: bool = False,
    shuffle: bool = False,
    normalize: bool = False,
    threads: int | None = None,
    listener: Listener | None = None,
) -> None:
    """`replace` allows a destination that exists, if it holds nothing but a cache."""
    origin = locate(source)
    if isinstance(origin, Path) and origin.resolve().is_relative_to(destination.resolve()):
        raise DataError(f"The source {source} is, or lies in, the destination. Name a new folder.")
    if destination.exists():
        _check_replaceable(destination, replace)
    if extension(source.rstrip("/\\")) == ".cache" or (
        isinstance(origin, Path) and origin.is_dir()
    ):
        samples = CacheDataSource(source, shuffle, normalize=normalize)
        write_folder(samples, destination, listener=listener)
        size = samples.size
    else:
        creator = CreateCache(source, shuffle=shuffle, num_of_threads=threads)
        creator.create(destination, normalize, listener=listener)
        size = creator.size
    logger.info("Wrote %d samples to %s.", size, destination)


def _check_replaceable(folder: Path, replace: bool) -> None:
    if not folder.is_dir():
        raise DataError(f"{folder} is a file. Name a new folder.")
    cache = set(cache_files(folder))
    others = [p.name for p in folder.iterdir() if p not in cache and not is_litter(p.name)]
    if others:
        raise DataError(f"{folder} holds {min(others)}, which is no cache's. Name a new folder.")
    if not replace:
        raise DataError(f"{folder} exists. Pass -F to replace it.")
