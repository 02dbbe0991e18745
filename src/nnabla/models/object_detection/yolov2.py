"""YOLO v2."""

from nevel.zoo.detection import YoloV2
