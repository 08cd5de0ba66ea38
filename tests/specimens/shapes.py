import numpy as np

from specimens import Specimen
from specimens.basic import line


def ellipse(rng, n):
    t, turn = rng.uniform(0, 2 * np.pi, n), np.exp(1j * rng.uniform(-1.4, 1.4))
    outline = turn * (rng.uniform(380, 450) * np.cos(t) + 1j * rng.uniform(200, 300) * np.sin(t))
    return (rng.uniform(400, 600, 2) + np.column_stack([outline.real, outline.imag]),)


SPECIMENS = [
    Specimen("ellipse", "ellipse", ellipse, 5, lambda rng: line(rng, 50, 2)),
]
