"""Models that label each pixel."""

from nnabla.models.semantic_segmentation import base
from nnabla.models.semantic_segmentation.deeplabv3plus import DeepLabV3plus
