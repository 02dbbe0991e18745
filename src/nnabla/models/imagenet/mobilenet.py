"""MobileNet, trained on ImageNet."""

from nevel.zoo.classifiers import MobileNet, MobileNetV2
