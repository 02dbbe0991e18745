"""Inception, trained on ImageNet."""

from nevel.zoo.classifiers import InceptionV3
