"""Xception, trained on ImageNet."""

from nevel.zoo.classifiers import Xception
