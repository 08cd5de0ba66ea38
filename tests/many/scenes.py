"""Scenes with known labels: 0 is an outlier, and 1 and up are the structures."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def misclassified(truth, labels):
    """The share of rows that are wrong under the best pairing of structures."""
    common = np.zeros((truth.max() + 1, labels.max() + 2))
    np.add.at(common, (truth, labels + 1), 1)
    paired = common[1:, 1:][linear_sum_assignment(common[1:, 1:], maximize=True)]
    return 1 - (common[0, 0] + paired.sum()) / len(truth)


def stack(rng, noise, structures, outliers=None):
    parts = [*structures, *([] if outliers is None else [outliers])]
    points = np.vstack(parts)
    truth = np.repeat([*range(1, len(structures) + 1), 0][: len(parts)], [len(part) for part in parts])
    return points + rng.normal(size=points.shape) * np.r_[0, np.broadcast_to(noise, len(structures))][
        truth, None
    ], truth


def box(rng, count, low, high):
    return rng.uniform(low, high, (count, len(low)))


def segment(rng, count, start, end):
    return np.add(start, np.outer(rng.random(count), np.subtract(end, start)))


def two_lines(rng, noise=0.004, outliers=60):
    lines = [segment(rng, 120, (0, 0.1), (1, 0.9)), segment(rng, 80, (0, 0.8), (1, 0.3))]
    return stack(rng, noise, lines, box(rng, outliers, (0, 0), (1, 1)))


def cube(rng, count, noise):
    faces = [np.insert(rng.random((count, 2)), axis, side, axis=1) for axis in range(3) for side in (0, 1)]
    return stack(rng, noise, faces)


def scattered_planes(rng, count, shares, noise=0.001):
    """Tilted squares, each with an area in proportion to its share, in a unit cube of clutter."""
    squares = []
    for share in shares:
        half, turn = 0.9 * share**0.5, np.linalg.qr(rng.normal(size=(3, 3)))[0]
        squares.append(rng.uniform(-half, half, (round(count * share), 2)) @ turn[:2] + rng.uniform(0.2, 0.8, 3))
    return stack(rng, noise, squares, rng.random((count - sum(map(len, squares)), 3)))
