"""ShuffleNet, trained on ImageNet."""

from nevel.zoo.classifiers import ShuffleNet, ShuffleNet05, ShuffleNet10, ShuffleNet20
