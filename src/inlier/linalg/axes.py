"""A unit direction with the axes across it, in any dimension.

`axes` is a flat array that starts with `dimension` rows of `dimension` numbers. The first is the direction.
"""

import math

from inlier.compiled import Floats, routine


@routine
def orthonormalise(axes: Floats, dimension: int, row: int) -> float:
    """Make one row a unit vector across the earlier ones, and return the length that was left of it."""
    start = row * dimension
    for earlier in range(0, start, dimension):
        overlap = 0.0
        for k in range(dimension):
            overlap += axes[earlier + k] * axes[start + k]
        for k in range(dimension):
            axes[start + k] -= overlap * axes[earlier + k]
    square = 0.0
    for k in range(dimension):
        square += axes[start + k] * axes[start + k]
    length = math.sqrt(square)
    for k in range(dimension):
        axes[start + k] /= length
    return length


@routine
def extend_axes(axes: Floats, dimension: int, known: int) -> None:
    """Given `known` orthonormal rows, write the rest, each from the coordinate axis that is least covered."""
    for row in range(known, dimension):
        freest, least = 0, 2.0
        for k in range(dimension):
            covered = 0.0
            for earlier in range(row):
                covered += axes[earlier * dimension + k] * axes[earlier * dimension + k]
            if covered < least:
                freest, least = k, covered
        for k in range(dimension):
            axes[row * dimension + k] = 1.0 if k == freest else 0.0
        orthonormalise(axes, dimension, row)


@routine
def tilt_axes(axes: Floats, dimension: int, tilts: Floats) -> None:
    """Lean the direction towards each other axis by `tilts`. Those follow it without a jump."""
    for row in range(1, dimension):
        for k in range(dimension):
            axes[k] += tilts[row - 1] * axes[row * dimension + k]
    for row in range(dimension):
        orthonormalise(axes, dimension, row)


@routine
def orient(direction: Floats, dimension: int) -> float:
    """Make the largest component positive, and return the sign that did so."""
    largest = 0
    for k in range(dimension):
        if abs(direction[k]) > abs(direction[largest]):
            largest = k
    sign = -1.0 if direction[largest] < 0 else 1.0
    for k in range(dimension):
        direction[k] *= sign
    return sign
