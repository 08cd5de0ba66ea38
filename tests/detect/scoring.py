"""Errors against the reference data's labels."""

import csv

import numpy as np
from PIL import Image

import inlier


def off_centre_pupils(data, seed=0, side=140):
    """Each reference eye cropped at random, with its mask and its true centre."""
    rng = np.random.default_rng(seed)
    with open(data / "pupils" / "ellipses.csv") as file:
        for row in csv.DictReader(file):
            path, (x, y) = data / "pupils" / row["image"], rng.integers(0, 201 - side, 2)
            image, mask = (np.asarray(Image.open(p).convert("L")) for p in (path, path.with_stem(f"{path.stem}_mask")))
            window = np.s_[y : y + side, x : x + side]
            yield image[window], mask[window] > 0, np.array([float(row["cx"]) - x, float(row["cy"]) - y])


def pupil_or_none(image):
    try:
        return inlier.images.pupil(image).model
    except inlier.NoFit:
        return None


def pupil_scores(ellipses, cases):
    """The median error of the centre and the mean IoU. A refusal counts as a total miss."""
    errors, overlaps = [], []
    for ellipse, (_, mask, center) in zip(ellipses, cases, strict=True):
        if ellipse is None:
            errors.append(np.inf), overlaps.append(0)
            continue
        y, x = np.indices(mask.shape)
        local = (x + 1j * y - complex(*ellipse.center)) * np.exp(-1j * ellipse.angle)
        inside = np.hypot(local.real / ellipse.axes[0], local.imag / ellipse.axes[1]) <= 1
        (
            errors.append(np.linalg.norm(ellipse.center - center)),
            overlaps.append((inside & mask).sum() / (inside | mask).sum()),
        )
    return np.median(errors), np.mean(overlaps)


def labelled_roads(data):
    for path in sorted((data / "lanes" / "tusimple").glob("*_lanes.png")):
        image = Image.open(path.with_name(path.name.replace("_lanes", ""))).convert("RGB")
        yield np.asarray(image), np.asarray(Image.open(path).convert("L"))


def own_lane_errors(curves, labels):
    """For both lines of the car's lane, the mean distance along the labelled rows to the nearest curve x(y)."""
    lines = []
    for value in np.unique(labels)[1:]:
        y, x = np.nonzero(labels == value)
        rows = np.unique(y)
        lines.append((rows, np.bincount(y, x)[rows] / np.bincount(y)[rows]))
    lines.sort(key=lambda line: abs(np.polyval(np.polyfit(*line, 1), len(labels)) - labels.shape[1] / 2))
    return [min((abs(curve(y) - x).mean() for curve in curves), default=np.inf) for y, x in lines[:2]]
