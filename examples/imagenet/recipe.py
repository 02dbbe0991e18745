"""The arithmetic of training: the learning rate, the targets, and what counts as right."""

import math
from argparse import Namespace

import numpy as np


def learning_rate(args: Namespace, epochs: float) -> float:
    """A straight rise during the warm-up, and then half a cosine down to zero."""
    if epochs < args.warmup_epochs:
        return args.lr * epochs / args.warmup_epochs
    done = (epochs - args.warmup_epochs) / (args.num_epochs - args.warmup_epochs)
    return args.lr * (1 + math.cos(math.pi * done)) / 2


def classes(labels: np.ndarray, count: int) -> np.ndarray:
    for label in labels[~np.isin(labels, np.arange(count))][:1]:
        raise SystemExit(f"The data has the label {label:g}, but --num-classes is {count}.")
    return labels.astype(int)


def smoothed(labels: np.ndarray, args: Namespace) -> np.ndarray:
    """Probabilities, of which the part `label_smoothing` is spread over all classes."""
    hot = classes(labels, args.num_classes)[:, None] == np.arange(args.num_classes)
    return np.float32(hot * (1 - args.label_smoothing) + args.label_smoothing / args.num_classes)


def mix_up(
    images: np.ndarray, targets: np.ndarray, alpha: float, random: np.random.Generator
) -> None:
    """Blend each sample, in place, with the one at the other end of the batch."""
    shares = random.beta(alpha, alpha, len(images)).astype(np.float32)
    for array in (images, targets):
        array += shares.reshape(-1, *[1] * (array.ndim - 1)) * (array[::-1] - array)


def hits(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The numbers of samples whose class is the best, and among the five best, and of all."""
    best = np.argsort(-scores, axis=1)[:, :5] == classes(labels, scores.shape[1])[:, None]
    return np.array([best[:, 0].sum(), best.sum(), len(labels)])
