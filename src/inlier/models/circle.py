"""A circle."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from inlier.compiled import Floats, Matrix, routine
from inlier.engine.arrays import Array
from inlier.engine.geometry import Geometry, Routines
from inlier.engine.job import SHAPE
from inlier.engine.model import Model, Setup, require_width

LEAST_SINE = 1e-7
LEAST_RADIUS_DEVIATIONS = 3.0


@dataclass(frozen=True, eq=False)
class Circle(Model):
    """A circle with `center` as (x, y) and `radius`. The residual is the distance, negative inside.

    Examples
    --------
    >>> Circle(center=(1.0, 0.0), radius=2.0).residuals([[4, 4], [1, 1]])
    array([ 3., -1.])
    """

    center: Array
    radius: float

    name = "circle"
    family = "shape"
    data_names = ("points",)
    degenerate_when = 'the points lie on one straight line. Try the model "line"'

    @classmethod
    def setup(cls, points: Array) -> Setup:  # type: ignore[override]
        require_width(cls, points, "points", 2)
        return Setup(_GEOMETRY, np.array([0.0, 0.0, 1.0]), (points,))

    def encode(self, points: Array) -> Setup:  # type: ignore[override]
        return self.setup(points)._replace(vector=np.append(self.center, self.radius))

    @classmethod
    def decode(cls, vector: Array, geometry: Geometry) -> Self:
        return cls(vector[:2], vector[2])

    @classmethod
    def undetermined(cls, vector: Array, variances: Array) -> str | None:
        if vector[2] < LEAST_RADIUS_DEVIATIONS * math.sqrt(variances[2]):
            return 'within their noise, the points lie on one straight line. Try the model "line"'
        return None


@routine(inline=True)
def _through_three(sample: Matrix, vectors: Matrix) -> int:
    # Work relative to the first point: squaring large coordinates leaves too few digits for a small circle.
    ux, uy = sample[1, 0] - sample[0, 0], sample[1, 1] - sample[0, 1]
    vx, vy = sample[2, 0] - sample[0, 0], sample[2, 1] - sample[0, 1]
    uu, vv, cross = ux * ux + uy * uy, vx * vx + vy * vy, ux * vy - uy * vx
    if not cross * cross > LEAST_SINE**2 * uu * vv:
        return 0
    x, y = (vy * uu - uy * vv) / (2 * cross), (ux * vv - vx * uu) / (2 * cross)
    vectors[0, 0], vectors[0, 1], vectors[0, 2] = sample[0, 0] + x, sample[0, 1] + y, math.sqrt(x * x + y * y)
    return 1


@routine(inline=True)
def _distance(circle: Floats, point: Floats, error: Floats) -> None:
    x, y = point[0] - circle[0], point[1] - circle[1]
    error[0] = math.sqrt(x * x + y * y) - circle[2]


@routine(inline=True)
def _jacobian(circle: Floats, point: Floats, slopes: Matrix) -> None:
    x, y = point[0] - circle[0], point[1] - circle[1]
    inward = -1 / math.sqrt(x * x + y * y + 1e-300)
    slopes[0, 0], slopes[0, 1], slopes[0, 2] = x * inward, y * inward, -1.0


@routine(inline=True)
def _reframe(circle: Floats, center: Floats, scale: Floats, result: Floats) -> None:
    result[0], result[1] = (circle[0] - center[0]) / scale[0], (circle[1] - center[1]) / scale[0]
    result[2] = circle[2] / scale[0]


_GEOMETRY = Geometry(
    routines=Routines(solve=_through_three, residual=_distance, jacobian=_jacobian, reframe=_reframe),
    family=SHAPE,
    columns=2,
    sample_size=3,
    free=3,
    size=3,
    span=math.pi,
)
