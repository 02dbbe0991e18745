"""AlexNet, trained on ImageNet."""

from nevel.zoo.classifiers import AlexNet
