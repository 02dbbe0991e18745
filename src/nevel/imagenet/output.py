"""The form in which samples leave a loader."""

from dataclasses import dataclass

import numpy as np

Triple = tuple[float, ...]


@dataclass(frozen=True)
class Output:
    """A sample is (pixel - mean) / std, in RGB order. A fourth channel is zero."""

    channels: int
    height: int
    width: int
    layout: str
    dtype: np.dtype
    mean: Triple
    std: Triple

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one sample."""
        return (self.channels, *self.size) if self.layout == "NCHW" else (*self.size, self.channels)

    @property
    def affine(self) -> tuple[Triple, Triple]:
        """The factor and the addend that normalise each color."""
        shift = tuple(-mean / std for mean, std in zip(self.mean, self.std, strict=True))
        return tuple(1 / std for std in self.std), shift

    def write(self, pixels: np.ndarray, sample: np.ndarray) -> None:
        """Normalise (height, width, 3) pixels into `sample`."""
        planes = self._planes(sample)
        for color, (scale, shift) in enumerate(zip(*self.affine, strict=True)):
            planes[color] = pixels[..., color].astype(np.float32) * scale + shift
        planes[3:] = 0

    def pixels(self, sample: np.ndarray) -> np.ndarray:
        """The (3, height, width) bytes that `sample` stands for."""
        mean, std = np.reshape([self.mean, self.std], (2, 3, 1, 1))
        return np.rint(self._planes(sample)[:3] * std + mean).clip(0, 255).astype(np.uint8)

    def _planes(self, sample: np.ndarray) -> np.ndarray:
        return sample if self.layout == "NCHW" else sample.transpose(2, 0, 1)
