"""Recipes for data of every model. Each file here lists its `SPECIMENS`, and the contract suite runs them all."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np

import inlier

BOX = 1000.0


@dataclass(frozen=True)
class Specimen:
    """`draw(rng, n)` gives arrays that lie exactly on a random model, in a box about `BOX` wide."""

    label: str
    model: object
    draw: Callable
    sample_size: int
    degenerate: Callable | None = None  # rng -> arrays that determine no model.
    options: dict = field(default_factory=dict)
    noisy: tuple = (-1,)  # The arrays that carry noise and outliers.
    movable: tuple = (0, 1)  # The arrays that may be offset and scaled.
    residual_scales: bool = True  # Whether the residual scales with them.
    is_regression: bool = False

    def fit(self, data, **keywords):
        return inlier.fit(self.model, *data, **self.options, **keywords)

    def sample(self, seed, n, noise=1.0, outliers=0.0):
        """Noisy data with the outliers first, the exact data, and which rows are true inliers."""
        rng = np.random.default_rng(seed)
        exact = tuple(self.draw(rng, n))
        data, wrong = [array.copy() for array in exact], round(outliers * n)
        for index in self.noisy:
            array = data[index]
            middle, half = (array.max(0) + array.min(0)) / 2, max(np.ptp(array, axis=0).max(), BOX) / 2
            array += rng.normal(0, noise, array.shape)
            array[:wrong] = rng.uniform(middle - half, middle + half, array[:wrong].shape)
        return tuple(data), exact, np.arange(n) >= wrong

    def moved(self, data, offset=0.0, scale=1.0):
        return tuple(array * scale + offset if index in self.movable else array for index, array in enumerate(data))


def error_of(model, exact):
    """The root mean square distance of the exact data from a fitted model."""
    return np.sqrt(np.mean(model.residuals(*exact) ** 2))


def rows_of(data, rows):
    return tuple(array[rows] for array in data)


def unit_vector(rng, dimension):
    vector = rng.normal(size=dimension)
    return vector / np.linalg.norm(vector)


def all_specimens():
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [specimen for module in modules for specimen in module.SPECIMENS]
