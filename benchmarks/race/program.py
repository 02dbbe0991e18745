"""The races that the manual reports, in its order."""

from pathlib import Path
from typing import NamedTuple


class Race(NamedTuple):
    title: str
    harness: str  # `networks` or `models`
    catalogue: str
    precision: str = "float32"
    needs: str = ""
    """A flag in /proc/cpuinfo, without which it would compare nothing but fallbacks."""

    @property
    def can_run(self):
        return not self.needs or self.needs in Path("/proc/cpuinfo").read_text().split()


RACES = {
    "core": Race("Convolutions, attention and dense layers", "networks", "core"),
    "wider": Race("Recurrent, generative and dynamic networks", "networks", "wider"),
    "sequences": Race("Other recurrent cells and lengths", "networks", "sequences"),
    "irregular": Race("Irregular sizes", "networks", "irregular"),
    "published": Race("Published ONNX models", "models", "published"),
    "further": Race("Further published models", "models", "further"),
    "int8": Race("Published models in int8", "models", "published", "int8"),
    "bfloat16": Race(
        "Published models in bfloat16", "models", "published", "bfloat16", "avx512_bf16"
    ),
}
