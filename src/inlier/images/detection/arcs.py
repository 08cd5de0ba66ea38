"""The stretches of edge chains that bend like circles."""

import math

import numpy as np

from inlier.compiled import kernel, routine
from inlier.images.detection.edges import Edges

SHORTEST_ARC = 6  # Points.
LEAST_BEND = 0.9  # Radians.
LEAST_COSINE = 0.92  # Between an edge's normal and the radius.
CHECKED_POINTS = 12
GROWTH = 1.2


@routine
def rim_tolerance(radius: float) -> float:
    """How far an edge may stray from a circle, in pixels: the first part is for noise, the second for shape."""
    return 0.5 + 0.035 * radius


def find_arcs(edges: Edges, least_radius: float) -> np.ndarray:
    """Rows of first point, last point, x, y, radius, and 1 for a dark inside or -1; the widest angle first."""
    arcs = _arcs(edges.points, edges.normals, edges.chains, 0.8 * least_radius)
    return arcs[np.argsort((arcs[:, 0] - arcs[:, 1]) / arcs[:, 4], kind="stable")]


@kernel
def _arcs(points: np.ndarray, normals: np.ndarray, chains: np.ndarray, least_radius: float) -> np.ndarray:
    arcs = np.empty((len(points) // 2 + 1, 6))
    count = first = 0
    while first + SHORTEST_ARC < len(points):
        span, longest, failures, arc = SHORTEST_ARC, 0, 0, arcs[count]
        while failures < 2 and first + span < len(points) and chains[first + span] == chains[first]:
            x, y, radius, sign = _circle_along(points, normals, first, span)
            if sign:
                arc[0], arc[1], arc[2], arc[3], arc[4], arc[5] = first, first + span, x, y, radius, sign
                longest, failures = span, 0
            else:
                failures += 1
            span = int(span * GROWTH) + 1
        if longest and least_radius <= arc[4] <= longest / LEAST_BEND:
            count += 1
        first += max(longest // 3, 2)
    return arcs[:count]


@routine
def _circle_along(points: np.ndarray, normals: np.ndarray, first: int, span: int) -> tuple[float, float, float, float]:
    """The circle through the ends and the middle of a stretch, and its sign, which is 0 if the rest strays."""
    x0, y0, middle, last = points[first, 0], points[first, 1], first + span // 2, first + span
    ux, uy, vx, vy = points[middle, 0] - x0, points[middle, 1] - y0, points[last, 0] - x0, points[last, 1] - y0
    uu, vv, cross = ux * ux + uy * uy, vx * vx + vy * vy, 2 * (ux * vy - uy * vx) + 1e-9
    x, y = x0 + (vy * uu - uy * vv) / cross, y0 + (ux * vv - vx * uu) / cross
    radius = math.hypot(x - x0, y - y0)
    sign = math.copysign(1.0, (x0 - x) * normals[first, 0] + (y0 - y) * normals[first, 1])
    for step in range(CHECKED_POINTS + 1):
        row = first + step * span // CHECKED_POINTS
        dx, dy = points[row, 0] - x, points[row, 1] - y
        distance = math.hypot(dx, dy)
        is_radial = sign * (dx * normals[row, 0] + dy * normals[row, 1]) > LEAST_COSINE * distance
        if not (is_radial and abs(distance - radius) < rim_tolerance(min(radius, span))):
            return x, y, radius, 0.0
    return x, y, radius, sign
