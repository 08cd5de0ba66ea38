"""Whether a curved surface explains its inliers any better than a plane does."""

import numpy as np

from inlier.engine.arrays import Array

KEPT_SHARE = 0.8  # The rest may be clutter that lies on the surface by chance.
ROUNDS = 4
LEAST_GAIN = 1.5  # The plane's squares over the surface's.
LEAST_BREADTH = 0.1  # In radii.


def lies_in_a_slice(points: Array, residuals: Array, radius: float) -> bool:
    """Whether most points lie in a plane to within their noise, although they spread well around this radius.

    Many spheres, cylinders and cones pass through one ring. Its noise makes one of them the best, and even gives it
    small error bars. On a shallow patch, which is flat too, the error bars can be trusted.
    """
    kept, nearest = round(KEPT_SHARE * len(points)), points
    for _ in range(ROUNDS):
        middle = nearest.mean(axis=0)
        variances, axes = np.linalg.eigh((nearest - middle).T @ (nearest - middle) / len(nearest))
        squares = ((points - middle) @ axes[:, 0]) ** 2
        rows = np.argpartition(squares, kept - 1)[:kept]
        nearest = points[rows]
    own = np.partition(residuals**2, kept - 1)[:kept].mean() + 1e-20 * variances[-1]
    return bool(squares[rows].mean() < LEAST_GAIN * own and variances[-1] > (LEAST_BREADTH * radius) ** 2)
