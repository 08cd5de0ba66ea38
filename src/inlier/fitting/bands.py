"""Confidence bands of a regression."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from inlier.engine.arrays import Array
from inlier.errors import InputError
from inlier.fitting.result import Fit


def band(fit: Fit[Any], x: ArrayLike, level: float) -> Array:
    if fit.model.family != "regression":
        raise InputError(f"Only a regression has a band. For a {fit.model.name}, see `interval` and `covariance`.")
    predicted = np.ravel(fit.model(x))
    spread = fit.uncertainty.spread(lambda model: np.ravel(model(x)))
    return predicted[:, None] + np.outer(fit.quantile(level) * np.linalg.norm(spread, axis=1), [-1, 1])
