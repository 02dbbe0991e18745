"""The base of the classifiers."""

from nevel.zoo.classification import ImageNetBase
