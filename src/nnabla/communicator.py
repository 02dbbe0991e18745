"""The older path of `nnabla.communicators`."""

from nnabla.communicators import *
