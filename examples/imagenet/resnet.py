"""ResNet v1.5, in which a block that shrinks the image does so in its 3x3 convolution."""

from argparse import Namespace

import nnabla as nn
import nnabla.functions as F
import nnabla.initializer as I
import nnabla.parametric_functions as PF

BLOCKS = {
    8: (1, 1),
    14: (1, 1, 1, 1),
    26: (2, 2, 2, 2),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def relaid(x: nn.Variable, old: str, new: str) -> nn.Variable:
    return x if old == new else F.transpose(x, [old.index(axis) for axis in new])


def resnet(images: nn.Variable, args: Namespace, training: bool) -> nn.Variable:
    """A score for each class. Between layers, images are in the layout of the convolutions."""
    layout = args.conv_layout

    def unit(x, name, channels, kernel, stride=1, gain=1.0):
        """A convolution and its batch normalization."""
        spread = (2 / (x.shape[layout.index("C")] * kernel**2)) ** 0.5
        with nn.parameter_scope(name):
            x = PF.convolution(
                x,
                channels,
                (kernel, kernel),
                pad=(kernel // 2, kernel // 2),
                stride=(stride, stride),
                w_init=I.NormalInitializer(spread),
                with_bias=False,
                channel_last=layout == "NHWC",
            )
            x = PF.batch_normalization(
                relaid(x, layout, args.batchnorm_layout),
                axes=[args.batchnorm_layout.index("C")],
                batch_stat=training,
                param_init={"gamma": I.ConstantInitializer(gain)},
            )
        return relaid(x, args.batchnorm_layout, layout)

    def bottleneck(x, channels, stride, project):
        h = F.relu(unit(x, "reduce", channels, 1))
        h = F.relu(unit(h, "spatial", channels, 3, stride))
        h = unit(h, "expand", 4 * channels, 1, gain=0.0 if args.zero_gamma else 1.0)
        return F.relu(h + (unit(x, "shortcut", 4 * channels, 1, stride) if project else x))

    def pool(pooling, x, kernel, **options):
        x = relaid(x, layout, args.pooling_layout)
        x = pooling(x, kernel, channel_last=args.pooling_layout == "NHWC", **options)
        return relaid(x, args.pooling_layout, layout)

    h = F.relu(unit(relaid(images, args.input_layout, layout), "stem", args.width, 7, stride=2))
    h = pool(F.max_pooling, h, (3, 3), stride=(2, 2), pad=(1, 1))
    for stage, blocks in enumerate(BLOCKS[args.depth]):
        for block in range(blocks):
            with nn.parameter_scope(f"stage{stage}/block{block}"):
                stride = 2 if stage > 0 and block == 0 else 1
                h = bottleneck(h, args.width << stage, stride, project=block == 0)
    h = pool(F.average_pooling, h, [h.shape[layout.index(axis)] for axis in "HW"])
    return PF.affine(h, args.num_classes, w_init=I.NormalInitializer(0.01), name="scores")
