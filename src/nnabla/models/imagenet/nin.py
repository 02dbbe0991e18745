"""NIN, trained on ImageNet."""

from nevel.zoo.classifiers import NIN
