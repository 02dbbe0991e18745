"""Detectors of objects."""

from nnabla.models.object_detection import base
from nnabla.models.object_detection.yolov2 import YoloV2
