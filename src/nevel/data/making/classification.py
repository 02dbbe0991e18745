"""A dataset from a folder that has one folder of images for each class."""

from pathlib import Path

from nevel.base.logger import logger
from nevel.base.progress import Listener
from nevel.data.errors import DataError
from nevel.data.making import pictures
from nevel.data.making.framing import Frame
from nevel.data.making.tables import Split


def make_classification_dataset(
    source: Path,
    outdir: Path,
    frame: Frame,
    split: Split,
    listener: Listener | None = None,
) -> None:
    """Write `<class>/<name>.png` and the CSV files. Labels count the folders, sorted by name."""
    found = pictures.find_images(source, outdir)
    images = [image for image in found if len(image.parts) == 2]
    if not images:
        raise DataError(f"{source} must have a folder for each class, with the images right in it.")
    if strays := [image for image in found if len(image.parts) != 2]:
        logger.warning(
            "Images that are not right in a class's folder are left out: %s and %d more.",
            source / strays[0],
            len(strays) - 1,
        )
    classes = dict.fromkeys(image.parent.name for image in images)
    labels = {name: label for label, name in enumerate(classes)}
    copies = {source / image: outdir / name for image, name in pictures.png_names(images).items()}
    tables = [outdir / name for name in split.names]
    pictures.protect((source / image for image in found), [*copies.values(), *tables])
    for copy in copies.values():
        pictures.protect_others(copy)

    converted = pictures.convert(copies, frame, listener)
    rows: list[list[Path | int]] = [[copies[path], labels[path.parent.name]] for path in converted]
    split.write(outdir, ["x:image", "y:label"], rows)
