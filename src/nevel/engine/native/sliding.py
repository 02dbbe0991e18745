"""What kernels have in common that slide a window over flat, channels-last images."""

import math
from dataclasses import dataclass

from nevel.engine.native.kernel import Kernel


@dataclass(frozen=True)
class Sliding(Kernel):
    images: int
    channels: int
    size: tuple[int, ...]
    grid: tuple[int, ...]
    """How many windows there are, down and across."""
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]

    def elements(self, *sides: int) -> int:
        """Those of an array of [image, *sides, channel]."""
        return self.images * math.prod(sides) * self.channels
