"""Rows for resizing, warping and detection, with references that go pixel by pixel."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from tests.ops.between import nearness, read
from tests.ops.table import Values, case, fixed, rows


def _along(axis, x, matrix):
    return np.moveaxis(np.moveaxis(x, axis, -1) @ np.transpose(matrix), -1, axis)


def interpolate(
    x,
    output_size,
    mode,
    align_corners=True,
    half_pixel=False,
    half_pixel_for_nn=False,
    channel_last=False,
):
    def place(i, old, new):
        if mode == "nearest" and half_pixel_for_nn:
            return (i + 0.5) * old / new
        if new == 1:
            return 0
        if align_corners:
            return i * (old - 1) / (new - 1)
        return (i + 0.5) * old / new - 0.5 if half_pixel else i * old / new

    for axis, new in enumerate(output_size, x.ndim - len(output_size) - channel_last):
        old = x.shape[axis]
        places = np.clip([place(i, old, new) for i in range(new)], 0, old - 1)
        x = _along(axis, x, [nearness(at if mode == "linear" else int(at), old) for at in places])
    return x


def onnx_resize(
    x,
    roi=(),
    scales=(),
    sizes=(),
    mode="nearest",
    coordinate_transformation_mode="half_pixel",
    cubic_coeff_a=-0.75,
    exclude_outside=0,
    extrapolation_value=0,
    nearest_mode="round_prefer_floor",
):
    def weight(distance, a=cubic_coeff_a):
        if mode == "linear" or abs(distance) >= 2:
            return max(1 - abs(distance), 0)
        terms = [a + 2, -a - 3, 0, 1] if abs(distance) < 1 else [a, -5 * a, 8 * a, -4 * a]
        return np.polyval(terms, abs(distance))

    def mix(at, old):
        low, high = math.floor(at), math.ceil(at)
        if mode == "nearest":
            order = {"floor": [low], "ceil": [high], "round_prefer_ceil": [high, low]}
            chosen = min(order.get(nearest_mode, [low, high]), key=lambda each: abs(each - at))
            return nearness(np.clip(chosen, 0, old - 1), old)
        taps = [each for each in range(low - 1, low + 3) if 0 <= each < old or not exclude_outside]
        row = sum(weight(each - at) * nearness(np.clip(each, 0, old - 1), old) for each in taps)
        return row / row.sum()

    inside = np.ones_like(x)
    for axis, old in enumerate(x.shape):
        scale = scales[axis] if scales else sizes[axis] / old
        if scale == 1:
            continue
        new = sizes[axis] if sizes else int(old * scale)
        i, (start, end) = np.arange(new), roi[axis :: x.ndim] or (0, 1)
        places = {
            "half_pixel": (i + 0.5) / scale - 0.5,
            "pytorch_half_pixel": (i + 0.5) / scale - 0.5 if new > 1 else [0],
            "align_corners": np.linspace(0, old - 1, new),
            "asymmetric": i / scale,
            "tf_half_pixel_for_nn": (i + 0.5) / scale,
            "tf_crop_and_resize": (old - 1)
            * (np.linspace(start, end, new) if new > 1 else np.array([start + end]) / 2),
        }[coordinate_transformation_mode]
        x = _along(axis, x, [mix(at, old) for at in places])
        shown = [np.eye(old)[0] * (not roi or 0 <= at <= old - 1) for at in places]
        inside = _along(axis, inside, shown)
    return np.where(inside, x, extrapolation_value)


def affine_grid(theta, size, align_corners=False):
    def centres(n):
        return np.linspace(-1, 1, n) if align_corners and n > 1 else (2 * np.arange(n) + 1) / n - 1

    points = [(*point[::-1], 1) for point in itertools.product(*map(centres, size))]
    return (points @ theta.swapaxes(1, 2)).reshape(len(theta), *size, -1)


def warp_by_grid(
    x, grid, mode="linear", padding_mode="zero", align_corners=False, channel_last=False
):
    def place(at, size):
        while padding_mode == "reflect" and abs(at) > 1:
            at = 2 * np.sign(at) - at
        at = (at + 1) / 2 * (size - 1) if align_corners else (at + 1) / 2 * size - 0.5
        at = at if padding_mode == "zero" else np.clip(at, 0, size - 1)
        return at if mode == "linear" else round(at)

    x = np.moveaxis(x, -1, 1) if channel_last else x
    y = np.empty((*grid.shape[:-1], x.shape[1]))
    for point in np.ndindex(grid.shape[:-1]):
        y[point] = read(x[point[0]], list(map(place, grid[point][::-1], x.shape[2:])))
    return y if channel_last else np.moveaxis(y, -1, 1)


def warp_by_flow(data, flow):
    y, last = np.empty_like(data), np.subtract(data.shape[2:], 1)
    for n, i, j in np.ndindex(flow[:, 0].shape):
        y[n, :, i, j] = read(data[n], np.clip(np.add((i, j), flow[n, ::-1, i, j]), 0, last))
    return y


def roi_align(x, boxes, output_size, spatial_scale=(1, 1), sampling_ratio=-1, channel_last=False):
    x = np.moveaxis(x, -1, 1) if channel_last else x
    y, size = np.zeros((len(boxes), *output_size, x.shape[1])), np.array(x.shape[2:])
    for bins, (image, left, top, right, bottom) in zip(y, boxes, strict=True):
        start, end = np.multiply([(top, left), (bottom, right)], spatial_scale) - 0.5
        step = (end - start) / output_size
        grid = [sampling_ratio if sampling_ratio > 0 else max(math.ceil(s), 0) for s in step]
        for cell, spot in itertools.product(np.ndindex(*output_size), np.ndindex(*grid)):
            place = start + step * (cell + np.add(spot, 0.5) / grid)
            if all(place >= -1) and all(place <= size):
                bins[cell] += read(x[int(image)], np.clip(place, 0, size - 1)) / np.prod(grid)
    return y if channel_last else np.moveaxis(y, -1, 1)


def greedy(corners, scores, candidates, threshold, fallen_count=False):
    """The candidates that stay, best first. `corners` has the shape `(boxes, 2, 2)`."""

    def too_close(a, b):
        common = np.prod(np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0))
        return common > threshold * (np.prod(a[1] - a[0]) + np.prod(b[1] - b[0]) - common)

    kept, ranked = [], sorted(np.flatnonzero(candidates), key=lambda box: -scores[box])
    for rank, box in enumerate(ranked):
        rivals = ranked[:rank] if fallen_count else kept
        if not any(too_close(corners[box], corners[other]) for other in rivals):
            kept.append(box)
    return kept


def around_centres(boxes):
    return boxes[:, None, :2] + boxes[:, None, 2:4] * [[-0.5], [0.5]]


def nms_detection2d(x, thresh=0.5, nms=0.45, nms_per_class=True):
    y = x.copy()
    y[..., 4] *= y[..., 4] >= thresh
    y[..., 5:] *= y[..., 4:5]
    y[..., 5:] *= y[..., 5:] >= thresh
    for image in y:
        for column in range(5, x.shape[2]) if nms_per_class else [4]:
            scores = image[:, column]
            kept = greedy(around_centres(image), scores, scores, nms, not nms_per_class)
            dropped = np.setdiff1d(range(len(image)), kept)
            image[dropped, column : column + 1 if nms_per_class else None] = 0
    return y


def onnx_non_max_suppression(
    boxes,
    scores,
    center_point_box=0,
    max_output_boxes_per_class=0,
    iou_threshold=0,
    score_threshold=0,
):
    found = []
    for image, label in np.ndindex(scores.shape[:2]):
        listed, ranking = boxes[image], scores[image, label]
        corners = around_centres(listed) if center_point_box else listed.reshape(-1, 2, 2)
        kept = greedy(np.sort(corners, 1), ranking, ranking >= score_threshold, iou_threshold)
        found += [(image, label, box) for box in kept[:max_output_boxes_per_class]]
    return np.reshape(found, (-1, 3))


@dataclass(frozen=True)
class Boxes(Values):
    """Boxes on two small images: inside, overhanging, smaller than a pixel, and inside out."""

    shape: tuple[int, ...] = (4, 5)
    need_grad: bool = False

    def draw(self, rng):
        boxes = [
            [1, 0.5, 1, 4.25, 3.75],
            [0, -3, -2.25, 9, 7],
            [1, 2, 2, 2.5, 2.25],
            [0, 4, 3, 1, 1],
        ]
        return np.array(boxes, np.float32)


# fmt: off

PLACINGS = [
    {}, {"align_corners": False}, {"align_corners": False, "half_pixel": True},
    {"half_pixel_for_nn": True},
]
rows("Interpolate", interpolate,
    *(case((2, 2, 3, 5), output_size=(7, 3), mode=mode, **flags)
      for mode in ("linear", "nearest") for flags in PLACINGS),
    case((4,), output_size=(7,), mode="linear"),
    case((2, 3, 2, 4), output_size=(1, 5, 3), mode="linear", align_corners=False, half_pixel=True),
    case((2, 3, 4, 2), output_size=(5, 2), mode="linear", channel_last=True, nnabla="none"),
)

def resize(placing="half_pixel", nnabla="none", **args):
    return case((2, 3, 5), coordinate_transformation_mode=placing, nnabla=nnabla, **args)

rows("ONNXResize", onnx_resize,
    *(resize("asymmetric", sizes=(2, 6, 4), nearest_mode=rounding)
      for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    resize(scales=(1, 1.5, 0.7), mode="linear"),
    resize(sizes=(3, 4, 7), mode="cubic"),
    resize(sizes=(2, 3, 8), mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    resize("pytorch_half_pixel", sizes=(2, 1, 3), mode="linear"),
    resize("align_corners", scales=(1, 2.5, 0.5), mode="cubic"),
    resize("tf_half_pixel_for_nn", sizes=(2, 4, 5), mode="linear"),
    resize("tf_crop_and_resize", sizes=(2, 1, 6), roi=(0, 0.1, -0.2, 1, 0.7, 1.3), mode="linear",
           extrapolation_value=9),
    resize(sizes=(2, 3, 5)),
    # nnabla has no gradient, so it is asked about inputs that need none.
    case(fixed(2, 3, 5), scales=(1, 1.7, 0.7)),
    case(fixed(2, 3, 5), sizes=(3, 4, 7), mode="cubic", exclude_outside=1),
    case(fixed(2, 3, 5), sizes=(2, 4, 5), roi=(0, 0.1, -0.2, 1, 0.7, 1.3), mode="linear",
         coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9),
)
rows("AffineGrid", affine_grid,
    case((2, 2, 3), size=(3, 4)),
    case((2, 3, 4), size=(2, 4, 3), align_corners=True),
    case((2, 2, 3), size=(1, 3), align_corners=True, nnabla="none"),
)
rows("WarpByGrid", warp_by_grid,
    *(case((2, 2, 3, 4), Values((2, 4, 3, 2), -reach, reach), padding_mode=padding,
           align_corners=aligned)
      for padding, reach in [("zero", 1.5), ("repeat", 1.5), ("reflect", 5)]
      for aligned in (False, True)),
    case((2, 2, 3, 4), fixed(2, 4, 3, 2, low=-1.4, high=1.4), mode="nearest"),
    case((1, 2, 2, 3, 4), Values((1, 2, 3, 2, 3), -1.2, 1.2)),
    case((1, 2, 2, 3, 4), fixed(1, 2, 3, 2, 3), mode="nearest", padding_mode="reflect"),
    case((2, 3, 4, 2), Values((2, 2, 3, 2), -1, 1), channel_last=True, nnabla="none"),
)
rows("WarpByFlow", warp_by_flow, case((2, 3, 4, 5), (2, 2, 4, 5)), case((1, 2, 1, 4), (1, 2, 1, 4)))
rows("RoiAlign", roi_align,
    case((2, 3, 5, 6), Boxes(), output_size=(2, 3)),
    case((2, 3, 5, 6), Boxes(), output_size=(3, 1), spatial_scale=(0.5, 1.25), sampling_ratio=2),
    case((2, 5, 6, 3), Boxes(), output_size=(2, 2), channel_last=True, nnabla="none"),
)
rows("NmsDetection2d", nms_detection2d,
    case(fixed(2, 12, 8, low=0.4, high=1)),
    case(fixed(2, 12, 7, low=0, high=1), thresh=0.2, nms=0.1, nms_per_class=False),
)
rows("ONNXNonMaxSuppression", onnx_non_max_suppression,
    case(fixed(2, 9, 4), fixed(2, 3, 9), max_output_boxes_per_class=9, iou_threshold=0.1),
    case(fixed(2, 9, 4, low=0), fixed(2, 2, 9), center_point_box=1, max_output_boxes_per_class=3,
         iou_threshold=0.05, score_threshold=-1.5),
)
