"""Partial scans of each curved shape, about 1 in size, with the true model."""

import numpy as np
from scipy.spatial.transform import Rotation

import inlier

SHAPES = ("circle", "ellipse", "circle3d", "sphere", "cylinder", "cone")
MAP_ORIGIN = np.array([5e5, 4e6, 300.0])


def name_of(shape):
    return shape.removesuffix("3d")


def scan(shape, rng, n, arc=0.7, origin=(0.0, 0.0, 0.0)):
    """Exact points on a share `arc` of a full turn, and their model."""
    angle, radius = rng.uniform(0, 2 * np.pi) + rng.uniform(0, arc * 2 * np.pi, n), rng.uniform(0.7, 1.3)
    cosine, sine, center = np.cos(angle), np.sin(angle), origin + rng.uniform(-2, 2, 3)
    if shape == "circle":
        return center[:2] + radius * np.column_stack([cosine, sine]), inlier.Circle(center[:2], radius)
    if shape == "ellipse":
        axes, turn = radius * np.array([1, rng.uniform(0.4, 0.8)]), rng.uniform(-1.5, 1.5)
        outline = np.exp(1j * turn) * (axes[0] * cosine + 1j * axes[1] * sine)
        return center[:2] + np.column_stack([outline.real, outline.imag]), inlier.Ellipse(center[:2], axes, turn)
    turn, spread, slope = Rotation.random(rng=rng), rng.uniform(-1, 1, n), rng.uniform(0.25, 0.7)
    axis = turn.apply([0, 0, 1])
    reach, height, model = {
        "circle3d": (radius, 0 * spread, inlier.Circle(center, radius, axis)),
        "sphere": (radius * np.sqrt(1 - spread**2), radius * spread, inlier.Sphere(center, radius)),
        "cylinder": (radius, 2 * spread, inlier.Cylinder(center, axis, radius)),
        "cone": ((2 + spread) * slope, 2 + spread, inlier.Cone(center, axis, np.arctan(slope))),
    }[shape]
    return center + turn.apply(np.column_stack([reach * cosine, reach * sine, height])), model


def spoil(rng, exact, noise, clutter=0.0):
    """Add noise, then rows that are uniform in a slightly larger box until they are the share `clutter`."""
    low, high, extra = exact.min(axis=0), exact.max(axis=0), round(len(exact) * clutter / (1 - clutter))
    margin = 0.1 * (high - low).max()
    wrong = rng.uniform(low - margin, high + margin, (extra, exact.shape[1]))
    return np.vstack([exact + rng.normal(0, noise, exact.shape), wrong])


def distance(model, exact):
    return np.sqrt(np.mean(model.residuals(exact) ** 2))
