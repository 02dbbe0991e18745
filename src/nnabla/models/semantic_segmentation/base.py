"""The base of the segmentation models."""

from nevel.zoo.segmentation import SemanticSegmentation
