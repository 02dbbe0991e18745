"""SqueezeNet, trained on ImageNet."""

from nevel.zoo.classifiers import SqueezeNet, SqueezeNetV10, SqueezeNetV11
