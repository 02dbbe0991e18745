"""ResNet-18 and ResNet-50 v1.5, written once and built both on nevel and on PyTorch."""

import numpy as np
import torch

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF

CLASSES = 1000


def blocks(depth, width):
    """For each block, the channels, kernel and stride of its convolutions."""
    for stage, count in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
        for block in range(count):
            maps, stride = width << stage, 2 if stage and not block else 1
            if depth == 18:
                yield [(maps, 3, stride), (maps, 3, 1)]
            else:
                yield [(maps, 1, 1), (maps, 3, stride), (4 * maps, 1, 1)]


def shortcut(channels, block):
    """The convolution that fits a block's input to its output, if one is needed."""
    stride = max(stride for *_, stride in block)
    return (block[-1][0], 1, stride) if stride > 1 or block[-1][0] != channels else None


def batch(size, side):
    rng = np.random.RandomState(0)
    return rng.randn(size, 3, side, side).astype(np.float32), rng.randint(CLASSES, size=size)


def nevel_loss(depth, width, images, labels, channel_last=False):
    axis, layout = 3 if channel_last else 1, {"channel_last": channel_last}

    def unit(x, name, maps, kernel, stride):
        window = {"kernel": (kernel,) * 2, "pad": (kernel // 2,) * 2, "stride": (stride,) * 2}
        x = PF.convolution(x, maps, **window, **layout, with_bias=False, name=name)
        return PF.batch_normalization(x, axes=[axis], name=name)

    x = nn.Variable.from_numpy_array(np.moveaxis(images, 1, axis))
    x = F.max_pooling(F.relu(unit(x, "stem", width, 7, 2)), (3, 3), (2, 2), pad=(1, 1), **layout)
    for number, block in enumerate(blocks(depth, width)):
        h, fit = x, shortcut(x.shape[axis], block)
        for position, layer in enumerate(block):
            h = unit(F.relu(h) if position else h, f"{number}/{position}", *layer)
        x = F.relu(h + (unit(x, f"{number}/shortcut", *fit) if fit else x))
    scores = PF.affine(F.mean(x, (1, 2) if channel_last else (2, 3)), CLASSES)
    return F.mean(F.softmax_cross_entropy(scores, nn.Variable.from_numpy_array(labels[:, None])))


def _unit(channels, maps, kernel, stride):
    convolution = torch.nn.Conv2d(channels, maps, kernel, stride, kernel // 2, bias=False)
    return torch.nn.Sequential(convolution, torch.nn.BatchNorm2d(maps))


class _Block(torch.nn.Module):
    def __init__(self, channels, block):
        super().__init__()
        fit, layers = shortcut(channels, block), []
        self.shortcut = _unit(channels, *fit) if fit else torch.nn.Identity()
        for layer in block:
            layers += _unit(channels, *layer), torch.nn.ReLU(inplace=True)
            channels = layer[0]
        self.path = torch.nn.Sequential(*layers[:-1])

    def forward(self, x):
        return self.path(x).add_(self.shortcut(x)).relu_()


def torch_model(depth, width):
    layers = [_unit(3, width, 7, 2), torch.nn.ReLU(inplace=True), torch.nn.MaxPool2d(3, 2, 1)]
    channels = width
    for block in blocks(depth, width):
        layers.append(_Block(channels, block))
        channels = block[-1][0]
    layers += torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(channels, CLASSES)
    return torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)
