"""VGG, trained on ImageNet."""

from nevel.zoo.classifiers import VGG, VGG11, VGG13, VGG16
