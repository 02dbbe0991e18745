"""GoogLeNet, trained on ImageNet."""

from nevel.zoo.classifiers import GoogLeNet
