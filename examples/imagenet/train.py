"""Train ResNet-50 v1.5 on packed images, or classify one image with the result.

    python examples/imagenet/train.py --data-train train.rec --data-train-idx train.idx \\
        --data-val val.rec --data-val-idx val.idx --checkpoints out
    python examples/imagenet/train.py --data-pred photo.jpg --checkpoints out

Training goes on from the checkpoint, if the folder has one. Under a launcher such as `mpirun`,
the ranks train together.
"""

import argparse
from pathlib import Path

import checkpoints
import numpy as np
import recipe
from resnet import BLOCKS, resnet
from team import Team

import nnabla as nn
import nnabla.functions as F
import nnabla.solvers as S
from nevel.base.errors import NevelError
from nevel.imagenet import Loader, add_data_args, add_data_aug_args, get_data_loader, load_image
from nnabla.utils.cli.utility import NodeTimeInfoCollector


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--checkpoints", type=Path, required=True, help="the folder for the weights")
    add("--depth", type=int, default=50, choices=BLOCKS)
    add("--width", type=int, default=64, help="the channels of the first stage")
    add("--zero-gamma", action="store_true", help="start blocks as shortcuts; for large images")
    add("--num-classes", type=int, default=1000)
    add("--batch-size", type=int, default=256)
    add("--num-epochs", type=int, default=90)
    add("--warmup-epochs", type=float, default=5)
    add("--lr", type=float, default=0.256, help="the highest learning rate")
    add("--mom", type=float, default=0.875, help="the momentum")
    add("--wd", type=float, default=2**-15, help="the weight decay")
    add("--label-smoothing", type=float, default=0.1)
    add("--mixup", type=float, default=0.0, help="its alpha, such as 0.2; 0 is off")
    add("--dtype", default="float32", choices=("float32", "float16"), help="of the images")
    add("--gpus", type=int, nargs="+", metavar="ID", help="a GPU for each rank on a host")
    add("--seed", type=int, default=0)
    add_data_args(parser)
    add_data_aug_args(parser)
    return parser.parse_args(argv)


class Trainer:
    """The graphs for training and for validation, which share their parameters."""

    def __init__(self, args: argparse.Namespace, team: Team, shape: tuple[int, ...]) -> None:
        self.args, self.team = args, team
        self.images, self.targets = nn.Variable(shape), nn.Variable((shape[0], args.num_classes))
        scores = resnet(self.images, args, training=True)
        self.loss = -F.sum(self.targets * F.log_softmax(scores, axis=1)) / shape[0]
        self.scores = resnet(self.images, args, training=False)
        self.solver = S.Momentum(args.lr, args.mom)
        self.solver.set_parameters(nn.get_parameters())
        self.averaging, self.times = team.averaging(nn.get_parameters()), NodeTimeInfoCollector()

    def train(self, loader: Loader) -> float:
        """Take the steps of one epoch, and return the mean loss."""
        args, totals = self.args, np.zeros(2)
        for (batch,) in loader:
            images = batch.data[0].get_data("r").astype(np.float32)
            targets = recipe.smoothed(batch.label[0].get_data("r"), args)
            real = len(images) - batch.pad
            targets[real:] = 0  # so that the padding adds nothing to the loss
            if args.mixup:
                random = np.random.default_rng(
                    [args.seed, self.team.rank, loader.epoch, loader.step]
                )
                recipe.mix_up(images[:real], targets[:real], args.mixup, random)
            self.images.d, self.targets.d = images, targets
            with self.times.collect_cost_time(self.team.comm, loader.step):
                self._update(epochs=loader.epoch + (loader.step - 0.5) / len(loader))
            totals += float(self.loss.d) * len(images), real
            if not np.isfinite(totals[0]):
                raise SystemExit(
                    f"The loss is {totals[0]} at step {loader.step}. Try a lower --lr."
                )
        self.team.average_statistics(nn.get_parameters(grad_only=False))
        loss, samples = self.team.total(totals)
        return loss / samples

    def _update(self, epochs: float) -> None:
        self.loss.forward(clear_no_need_grad=True)
        self.solver.zero_grad()
        self.loss.backward(clear_buffer=True, communicator_callbacks=self.averaging)
        self.solver.weight_decay(self.args.wd)
        self.solver.set_learning_rate(recipe.learning_rate(self.args, epochs))
        self.solver.update()

    def validate(self, loader: Loader) -> np.ndarray:
        """The top-1 and the top-5 accuracy."""
        counts = np.zeros(3)
        for (batch,) in loader:
            self.images.d = batch.data[0].get_data("r", np.float32)
            self.scores.forward(clear_buffer=True)
            real = self.images.shape[0] - batch.pad
            counts += recipe.hits(self.scores.d[:real], batch.label[0].get_data("r")[:real])
        loader.reset()
        counts = self.team.total(counts)
        return counts[:2] / counts[2]


def fit(args: argparse.Namespace, team: Team) -> None:
    train, val = get_data_loader(args)(args, team)
    trainer = Trainer(args, team, next(train)[0].data[0].shape)
    if done := checkpoints.latest(args.checkpoints):
        checkpoints.load(args.checkpoints, done, trainer.solver)
    if team.total(np.array(done)) != done * team.num_workers:
        raise SystemExit(f"The ranks find different checkpoints in {args.checkpoints}.")
    for epoch in range(done, args.num_epochs):
        train.seek(epoch)
        report = f"epoch {epoch + 1}: loss {trainer.train(train):.4f}"
        if val is not None:
            report += ", top-1 {:.1%}, top-5 {:.1%}".format(*trainer.validate(val))
        if team.rank == 0:
            checkpoints.save(args.checkpoints, epoch + 1, trainer.solver)
            print(report, flush=True)


def predict(args: argparse.Namespace) -> None:
    if not (epochs := checkpoints.latest(args.checkpoints)):
        raise SystemExit(f"{args.checkpoints} has no checkpoint. Train first.")
    image = load_image(args, args.data_pred).get_data("r", np.float32)
    scores = resnet(nn.Variable.from_numpy_array(image[None]), args, training=False)
    checkpoints.load(args.checkpoints, epochs)
    (chances := F.softmax(scores)).forward()
    for label in np.argsort(-chances.d[0])[:5]:
        print(f"class {label}: {chances.d[0, label]:.1%}")


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    nn.seed(args.seed)
    try:
        team = Team()
        if args.gpus:
            args.gpus = [team.take_gpu(args.gpus)]
        if args.data_pred:
            predict(args)
        else:
            fit(args, team)
    except (NevelError, OSError) as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()
