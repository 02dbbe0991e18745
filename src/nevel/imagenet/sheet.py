"""A picture of what a loader feeds to a model."""

import math

import numpy as np
from PIL import Image, ImageDraw

from nevel.imagenet.epochs import Batch
from nevel.imagenet.output import Output

_GAP = 4
_CAPTION = 14


def draw_sheet(batch: Batch, output: Output) -> np.ndarray:
    """The samples in a grid, each above its label, as (3, height, width) bytes."""
    data, labels = batch.data[0].get_data("r"), batch.label[0].get_data("r")
    count = len(data) - batch.pad
    columns = math.ceil(math.sqrt(count))
    across, down = output.width + _GAP, output.height + _CAPTION
    size = columns * across + _GAP, math.ceil(count / columns) * down + _GAP
    sheet = Image.new("RGB", size, "white")
    for i in range(count):
        left, top = _GAP + i % columns * across, _GAP + i // columns * down
        sheet.paste(Image.fromarray(output.pixels(data[i]).transpose(1, 2, 0)), (left, top))
        ImageDraw.Draw(sheet).text((left, top + output.height), f"{labels[i]:.8g}", "black")
    return np.asarray(sheet).transpose(2, 0, 1)
