"""DenseNet, trained on ImageNet."""

from nevel.zoo.classifiers import DenseNet
