"""MXNet's changes of color. Each takes and gives RGB bytes, and clips."""

from collections.abc import Sequence

import numpy as np

from nevel.base.extras import import_extra

cv2 = import_extra("cv2", "imagenet")

# The principal components of ImageNet's colors, one in each column.
_EIGENVALUES = np.array([55.46, 4.794, 1.148])
_EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
_LEVELS = np.arange(256)[:, None]


def brightness(pixels: np.ndarray, factor: float) -> np.ndarray:
    return _mapped(pixels, np.rint(_LEVELS * factor))


def contrast(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Move away from the image's mean gray, or toward it."""
    return _mapped(pixels, np.rint(_LEVELS * factor + (1 - factor) * cv2.mean(_gray(pixels))[0]))


def saturation(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Move away from each pixel's own gray, or toward it."""
    gray = cv2.cvtColor(_gray(pixels), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(pixels, factor, gray, 1 - factor, 0)


def shift_hls(pixels: np.ndarray, shifts: Sequence[int]) -> np.ndarray:
    """Add to hue, lightness and saturation. Hue stops at 0 and 180, and does not wrap around."""
    hls = cv2.cvtColor(pixels, cv2.COLOR_RGB2HLS)
    shifted = _mapped(hls, np.minimum(_LEVELS + shifts, (180, 255, 255)))
    return cv2.cvtColor(shifted, cv2.COLOR_HLS2RGB)


def lighting(pixels: np.ndarray, amounts: Sequence[float]) -> np.ndarray:
    """Add so many standard deviations of each principal component."""
    return _mapped(pixels, _LEVELS + _EIGENVECTORS @ (_EIGENVALUES * amounts))


def _gray(pixels: np.ndarray) -> np.ndarray:
    # MXNet gives red the weight of blue, and blue that of red. Recipes were tuned with that.
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def _mapped(pixels: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Look up each level in a table, which has one column or one for each channel."""
    return cv2.LUT(pixels, table.clip(0, 255).astype(np.uint8)[None])
