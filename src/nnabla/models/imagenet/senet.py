"""SENet, trained on ImageNet."""

from nevel.zoo.classifiers import SENet
