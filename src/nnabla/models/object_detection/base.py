"""The base of the detection models."""

from nevel.zoo.detection import ObjectDetection
