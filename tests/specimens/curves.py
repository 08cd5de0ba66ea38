import numpy as np

from specimens import BOX, Specimen


def decay(rng, n):
    x = rng.permutation((np.arange(n) + rng.uniform(0.25, 0.75, n)) * BOX / n)
    return x, rng.uniform(600, 900) * np.exp(-x / rng.uniform(200, 400)) + rng.uniform(50, 100)


SPECIMENS = [Specimen("curve", "curve", decay, 3, options={"function": "exponential"}, is_regression=True)]
