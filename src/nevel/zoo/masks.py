"""Fit a picture into a segmentation model's input, and bring its labels back onto the picture."""

import os
from collections.abc import Sequence

import numpy as np

from nevel.media.images import imresize, imsave
from nevel.zoo.errors import ArgumentError
from nevel.zoo.pictures import check_picture, check_size

_MIDDLE = 127.5


def get_color() -> np.ndarray:
    """The RGB colours of Pascal VOC's 21 labels, then that of its outlines, and black."""
    labels = np.array([*range(21), 255, 0])[:, None]
    # The bits of a label are dealt to red, green and blue in turn, from their highest bit down.
    colors = sum((labels >> (3 * turn + np.arange(3)) & 1) << (7 - turn) for turn in range(3))
    colors = np.asarray(colors)
    colors[5, 0] = 120  # as in nnabla; VOC has 128
    return colors


def pre_process_image(image: np.ndarray, target_h: int, target_w: int) -> np.ndarray:
    """A batch of one: `image` scaled to fit the top left, with values from -1 to 1, and zeros."""
    check_picture("image", image)
    height, width = _fitted(image, (target_h, target_w))
    method = "nearest" if image.shape[2] == 1 else "bilinear"
    scaled = imresize(image.astype(np.float32), (width, height), method)
    batch = np.zeros((1, image.shape[2], target_h, target_w), np.float32)
    batch[0, :, :height, :width] = scaled.transpose(2, 0, 1) / _MIDDLE - 1
    return batch


def post_process_image(
    output: np.ndarray, image: np.ndarray, target_size: Sequence[int]
) -> np.ndarray:
    """The labels `output`, of the (height, width) `target_size`, for each pixel of `image`."""
    height, width = _fitted(image, target_size)
    if output.ndim < 2 or output.shape[0] < height or output.shape[1] < width:
        raise ArgumentError(
            f"`output` has shape {output.shape}, not {tuple(target_size)}. "
            "Pass the labels of one image, such as `y.d[0].argmax(axis=0)`."
        )
    return imresize(output[:height, :width], (image.shape[1], image.shape[0]), "nearest")


def save_image(
    image_path: str | os.PathLike[str], label: np.ndarray, color_map: np.ndarray | None = None
) -> None:
    """Save (height, width) labels as their colours, brightened until one reaches full strength."""
    colors = get_color() if color_map is None else np.asarray(color_map).astype(int)
    if label.ndim != 2 or not label.size:
        raise ArgumentError(f"`label` has shape {label.shape}; it must be (height, width).")
    # As an index, -1 is the last colour, which programs use for pixels that have no label.
    if (stray := label[~((label >= -len(colors)) & (label < len(colors)))]).size:
        raise ArgumentError(f"`label` holds {stray[0]}, and there are {len(colors)} colours.")
    pixels = colors[label.astype(int)]
    imsave(image_path, pixels / max(pixels.max(), 1))


class ProcessImage:
    """The steps for one `image`, around a model whose input is `target_h` by `target_w`."""

    def __init__(self, image: np.ndarray, target_h: int, target_w: int) -> None:
        self.image = image
        self.target_size = self.target_h, self.target_w = target_h, target_w

    def pre_process(self) -> np.ndarray:
        return pre_process_image(self.image, self.target_h, self.target_w)

    def post_process(self, output: np.ndarray) -> np.ndarray:
        self.post_proc = post_process_image(output, self.image, self.target_size)
        return self.post_proc

    def save_segmentation_image(
        self, path: str | os.PathLike[str], color_map: np.ndarray | None = None
    ) -> None:
        """Save what `post_process` last gave."""
        if not hasattr(self, "post_proc"):
            raise ArgumentError("there are no labels to save. Call `post_process` first.")
        save_image(path, self.post_proc, color_map)


def _fitted(image: np.ndarray, size: Sequence[int]) -> tuple[int, int]:
    """The height and width of `image` when it fits `size`, rounded down as nnabla rounds them."""
    check_size(*size)
    rows, columns = image.shape[:2]
    scale = min(size[0] / rows, size[1] / columns)
    return max(1, int(rows * scale)), max(1, int(columns * scale))
