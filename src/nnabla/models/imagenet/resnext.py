"""ResNeXt, trained on ImageNet."""

from nevel.zoo.classifiers import ResNeXt, ResNeXt50, ResNeXt101
