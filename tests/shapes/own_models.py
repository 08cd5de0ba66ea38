"""Models as users would write them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space


@dataclass(frozen=True)
class Ring:
    center: np.ndarray
    radius: float

    family = "shape"
    sample_size = 3

    @classmethod
    def solve(cls, points):
        edges = points[1:] - points[0]
        if abs(np.linalg.det(edges)) < 1e-9 * np.square(edges).sum():
            return None
        offset = np.linalg.solve(2 * edges, np.square(edges).sum(axis=1))
        return cls(points[0] + offset, np.hypot(*offset))

    def residuals(self, points):
        return np.hypot(*(points - self.center).T) - self.radius


class UnsignedRing(Ring):
    def residuals(self, points):
        return np.abs(super().residuals(points))


class Coin:
    """Two solutions, plain attributes, and one of them a constant."""

    family, sample_size = "shape", 2

    def __init__(self, x, y):
        self.x, self.y, self.radius, self.label = x, y, 3.0, "coin"

    @classmethod
    def solve(cls, x, y):
        dx, dy = x[1] - x[0], y[1] - y[0]
        square = 9 / (dx * dx + dy * dy) - 0.25
        return [cls(x.mean() + s * dy, y.mean() - s * dx) for s in (square**0.5, -(square**0.5))] if square > 0 else []

    def residuals(self, x, y):
        return np.hypot(x - self.x, y - self.y) - self.radius


@dataclass(slots=True)
class Flat:
    """Its normal must stay a unit vector, or the residuals would shrink with it."""

    normal: tuple
    offset: float

    family = "shape"
    sample_size = 3

    @classmethod
    def solve(cls, points):
        normal = np.cross(points[1] - points[0], points[2] - points[0])
        normal /= np.linalg.norm(normal) * np.sign(normal[2])
        return cls(tuple(normal), -normal @ points[0])

    def residuals(self, points):
        return points @ self.normal + self.offset


@dataclass
class Rod:
    """Its point may slide, and its residual is the length of an error with two components."""

    point: np.ndarray
    direction: np.ndarray

    family = "shape"
    sample_size = 2

    @staticmethod
    def solve(points):
        return Rod(points[0], (points[1] - points[0]) / np.linalg.norm(points[1] - points[0]))

    def residuals(self, points):
        return np.linalg.norm((points - self.point) @ null_space([np.nan_to_num(self.direction)]), axis=1)


class Trend(NamedTuple):
    intercept: float
    slope: float

    family = "regression"
    sample_size = 2

    @classmethod
    def solve(cls, x, y):
        slope = (y[1] - y[0]) / (x[1] - x[0])
        return cls(y[0] - slope * x[0], slope)

    def residuals(self, x, y):
        return y - self.intercept - self.slope * x


@dataclass
class Motion:
    """A rigid motion as one matrix. Two matches say more than it needs."""

    matrix: np.ndarray

    family = "matches"
    sample_size = 2

    @classmethod
    def solve(cls, src, dst):
        angle = np.angle(complex(*(dst[1] - dst[0])) * complex(*(src[1] - src[0])).conjugate())
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return cls(np.column_stack([turn, dst.mean(axis=0) - turn @ src.mean(axis=0)]))

    def residuals(self, src, dst):
        return np.linalg.norm(dst - src @ self.matrix[:, :2].T - self.matrix[:, 2], axis=1)


@dataclass
class Shift:
    by: list

    family = "matches"
    sample_size = 1

    @classmethod
    def solve(cls, src, dst):
        return cls(list(dst[0] - src[0]))

    def residuals(self, src, dst):
        return dst - src - self.by
