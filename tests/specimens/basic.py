from functools import partial

import numpy as np
from scipy.linalg import null_space

from specimens import BOX, Specimen, unit_vector


def linear(rng, n, predictors):
    x = rng.uniform(0, BOX, (n, predictors))
    return x, rng.uniform(100, 400) + x @ rng.uniform(-1, 1, predictors) / np.sqrt(predictors)


def parabola(rng, n):
    x = rng.uniform(0, BOX, n)
    return x, np.polynomial.Polynomial(rng.uniform(-300, 300, 3), domain=[0, BOX])(x) + BOX / 2


def line(rng, n, dimension):
    return (rng.uniform(400, 600, dimension) + np.outer(rng.uniform(-500, 500, n), unit_vector(rng, dimension)),)


def plane(rng, n):
    return (rng.uniform(400, 600, 3) + rng.uniform(-500, 500, (n, 2)) @ null_space([unit_vector(rng, 3)]).T,)


def circle(rng, n):
    angle = rng.uniform(0, 2 * np.pi, n)
    return (rng.uniform(400, 600, 2) + rng.uniform(250, 450) * np.column_stack([np.cos(angle), np.sin(angle)]),)


def homography(rng, n):
    matrix = np.eye(3) + rng.normal(size=(3, 3)) * [[0.1, 0.1, 50], [0.1, 0.1, 50], [1e-4, 1e-4, 0]]
    src = rng.uniform(0, BOX, (n, 2))
    mapped = np.column_stack([src, np.ones(n)]) @ matrix.T
    return src, mapped[:, :2] / mapped[:, 2:]


def collinear_matches(rng):
    (src,) = line(rng, 50, 2)
    return src, src * 1.1 + 7


SPECIMENS = [
    Specimen("linear", "linear", partial(linear, predictors=1), 2, is_regression=True),
    Specimen("linear3", "linear", partial(linear, predictors=3), 4, is_regression=True),
    Specimen("polynomial", "polynomial", parabola, 3, options={"degree": 2}, is_regression=True),
    Specimen("line", "line", partial(line, dimension=2), 2, lambda rng: (np.full((50, 2), 3.3),)),
    Specimen("line3d", "line", partial(line, dimension=3), 2, lambda rng: (np.full((50, 3), 3.3),)),
    Specimen("plane", "plane", plane, 3, lambda rng: line(rng, 50, 3)),
    Specimen("circle", "circle", circle, 3, lambda rng: line(rng, 50, 2)),
    Specimen("homography", "homography", homography, 4, collinear_matches),
]
