"""DeepLab v3+."""

from nevel.zoo.segmentation import DeepLabV3plus
