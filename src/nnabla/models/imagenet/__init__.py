"""Classifiers trained on ImageNet."""

from nnabla.models.imagenet import base
from nnabla.models.imagenet.alexnet import AlexNet
from nnabla.models.imagenet.densenet import DenseNet
from nnabla.models.imagenet.googlenet import GoogLeNet
from nnabla.models.imagenet.inception import InceptionV3
from nnabla.models.imagenet.mobilenet import MobileNet, MobileNetV2
from nnabla.models.imagenet.nin import NIN
from nnabla.models.imagenet.resnet import ResNet, ResNet18, ResNet34, ResNet50, ResNet101, ResNet152
from nnabla.models.imagenet.resnext import ResNeXt, ResNeXt50, ResNeXt101
from nnabla.models.imagenet.senet import SENet
from nnabla.models.imagenet.shufflenet import ShuffleNet, ShuffleNet05, ShuffleNet10, ShuffleNet20
from nnabla.models.imagenet.squeezenet import SqueezeNet, SqueezeNetV10, SqueezeNetV11
from nnabla.models.imagenet.vgg import VGG, VGG11, VGG13, VGG16
from nnabla.models.imagenet.xception import Xception
