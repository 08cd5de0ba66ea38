"""Surface normals of 3-D points, from the plane through each one's neighbours."""

import math
from typing import NamedTuple

import numpy as np

from inlier.compiled import kernel, routine
from inlier.linalg.neighbours import KdTree
from inlier.linalg.triples import Triple, cross, dot

NEIGHBOURS = 16
PATCHES_PER_CALL = 1 << 16


class Patches(NamedTuple):
    """The total least squares plane of each neighbourhood."""

    centers: np.ndarray  # (m, 3)
    normals: np.ndarray  # (m, 3), of unit length and either sign.
    spreads: np.ndarray  # (m, 3): deviations along the principal axes, ascending, so thickness comes first.


def estimate_normals(points: np.ndarray, count: int = NEIGHBOURS, at: np.ndarray | None = None) -> np.ndarray:
    """Unit normals, of either sign, of finite `points` (n, 3): at each of them, or only at the places `at`.

    Examples
    --------
    >>> floor = np.array([[0, 0, 2], [1, 0, 2], [0, 1, 2], [1, 1, 2]])
    >>> abs(estimate_normals(floor, at=floor[:1])).round(6)
    array([[0., 0., 1.]])
    """
    tree, at = KdTree(points), points if at is None else at
    points, normals = np.require(points, np.float64, ["C", "W"]), np.empty((len(at), 3))
    for start in range(0, len(at), PATCHES_PER_CALL):
        part = slice(start, start + PATCHES_PER_CALL)
        normals[part] = fit_patches(points, tree.nearest(at[part], count)[1]).normals
    return normals


def fit_patches(points: np.ndarray, neighbours: np.ndarray) -> Patches:
    """Fit a plane to the `points` that each row of `neighbours` names, as `KdTree` gives them: -1 is skipped."""
    points, neighbours = np.require(points, np.float64, ["C", "W"]), np.require(neighbours, np.int32, ["C", "W"])
    patches = Patches(*np.empty((3, len(neighbours), 3)))
    for start in range(0, len(neighbours), PATCHES_PER_CALL):
        part = slice(start, start + PATCHES_PER_CALL)
        _fit_patches(points, neighbours[part], *(array[part] for array in patches))
    return patches


@routine
def eigenvalues(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> Triple:
    """Of a symmetric 3 x 3 matrix, ascending, by the trigonometric solution of its cubic (Smith 1961)."""
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    radius = math.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if radius == 0:
        return mean, mean, mean
    cosine = dot((xx, xy, xz), cross((xy, yy, yz), (xz, yz, zz))) / (2 * radius * radius * radius)
    angle = math.acos(min(max(cosine, -1.0), 1.0)) / 3
    least, most = mean + 2 * radius * math.cos(angle + 2 * math.pi / 3), mean + 2 * radius * math.cos(angle)
    return least, 3 * mean - least - most, most


@routine
def perpendicular(a: Triple, b: Triple, c: Triple) -> Triple:
    """A unit vector at right angles to three that span no more than a plane."""
    best = (0.0, 0.0, 0.0)
    for candidate in (cross(a, b), cross(a, c), cross(b, c)):
        if dot(candidate, candidate) > dot(best, best):
            best = candidate
    if dot(best, best) < 1e-28:  # They span only a line, to rounding.
        for vector in (a, b, c):
            for candidate in ((-vector[1], vector[0], 0.0), (0.0, -vector[2], vector[1])):
                if dot(candidate, candidate) > dot(best, best):
                    best = candidate
    length = math.sqrt(dot(best, best))
    return (best[0] / length, best[1] / length, best[2] / length) if length > 0 else (0.0, 0.0, 1.0)


@kernel(allocates=False)
def _fit_patches(
    points: np.ndarray, neighbours: np.ndarray, centers: np.ndarray, normals: np.ndarray, spreads: np.ndarray
) -> None:
    for patch in range(len(neighbours)):
        count = cx = cy = cz = xx = yy = zz = xy = xz = yz = 0.0
        for row in neighbours[patch]:
            if row >= 0:
                count, cx, cy, cz = count + 1, cx + points[row, 0], cy + points[row, 1], cz + points[row, 2]
        cx, cy, cz = cx / count, cy / count, cz / count
        for row in neighbours[patch]:
            if row >= 0:
                x, y, z = points[row, 0] - cx, points[row, 1] - cy, points[row, 2] - cz
                xx, yy, zz, xy, xz, yz = xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z
        # At unit trace the cubic neither overflows nor underflows, whatever the units.
        trace = xx + yy + zz if xx + yy + zz > 0 else 1.0
        xx, yy, zz, xy, xz, yz = xx / trace, yy / trace, zz / trace, xy / trace, xz / trace, yz / trace
        values = eigenvalues(xx, yy, zz, xy, xz, yz)
        normal = perpendicular((xx - values[0], xy, xz), (xy, yy - values[0], yz), (xz, yz, zz - values[0]))
        centers[patch, 0], centers[patch, 1], centers[patch, 2] = cx, cy, cz
        for axis in range(3):
            normals[patch, axis] = normal[axis]
            spreads[patch, axis] = math.sqrt(max(values[axis], 0.0) * trace / count)
