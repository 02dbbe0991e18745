"""Fourier transforms. A last axis of size 1 is real, and one of size 2 complex."""

import numpy as np

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.rules.table import rule
from nevel.convert.onnx.importing.values import Value, apply, constant


@rule("DFT")
def dft(
    x: Value, dft_length: int | None = None, axis: int = -2, *, inverse: int, onesided: int
) -> Value:
    if inverse and onesided:
        raise Refusal("the inverse of a one-sided transform is not supported")
    signal = x.move(axis, -2)
    length = dft_length or signal.shape[-2]
    signal = signal.pad([0, 0], [length - signal.shape[-2], 2 - signal.shape[-1]])
    y = apply("IFFT" if inverse else "FFT", signal.reshape(-1, length, 2), signal_ndim=1)
    y = y.reshape(*signal.shape)
    return y.cut(-2, 0, length // 2 + 1 if onesided else None).move(-2, axis)


@rule("STFT")
def stft(
    x: Value,
    frame_step: int,
    window: Value | None = None,
    frame_length: int | None = None,
    *,
    onesided: int,
) -> Value:
    x = x.reshape(*x.shape[:2], -1)  # PyTorch leaves the last axis off a real signal
    length = window.size if window else frame_length or x.shape[1]
    starts = np.arange(0, x.shape[1] - length + 1, frame_step)
    frames = apply("Gather", x, constant(starts[:, None] + np.arange(length)), axis=1)
    frames = frames * window.fixed().reshape(-1, 1) if window else frames
    return dft(frames, inverse=0, onesided=onesided)
