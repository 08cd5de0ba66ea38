from functools import partial

import numpy as np
from scipy.stats import special_ortho_group

from specimens import BOX, Specimen
from specimens.basic import line, plane


def mapped(rng, n, kind, dimension):
    linear = np.eye(dimension) if kind == "translation" else special_ortho_group.rvs(dimension, random_state=rng)
    if kind == "similarity":
        linear *= rng.uniform(0.7, 1.4)
    if kind == "affine":
        linear += rng.normal(0, 0.15, linear.shape)
    src = rng.uniform(0, BOX, (n, dimension))
    return src, (src - BOX / 2) @ linear.T + rng.uniform(400, 600, dimension)


def stretched(points):
    return points[0], points[0] * 1.1 + 7


def one_point(rng):
    return stretched([np.full((50, 2), 3.3)])


def line_in_space(rng):
    return stretched(line(rng, 50, 3))


def specimen(kind, dimension, sample_size, degenerate=None):
    return Specimen(
        f"{kind}{dimension}d", kind, partial(mapped, kind=kind, dimension=dimension), sample_size, degenerate
    )


SPECIMENS = [
    specimen("translation", 2, 1),
    specimen("translation", 3, 1),
    specimen("rigid", 2, 2, one_point),
    specimen("rigid", 3, 3, line_in_space),
    specimen("similarity", 2, 2, one_point),
    specimen("similarity", 3, 3, line_in_space),
    specimen("affine", 2, 3, lambda rng: stretched(line(rng, 50, 2))),
    specimen("affine", 3, 4, lambda rng: stretched(plane(rng, 50))),
]
