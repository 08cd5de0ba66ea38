"""What the models of y as a function of x have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from inlier.engine.arrays import Array
from inlier.engine.model import Model


@dataclass(frozen=True, eq=False)
class Regression(Model):
    """A model that is called to predict. Its residual is `y - model(x)`."""

    family = "regression"

    def __call__(self, x: ArrayLike) -> Array:
        raise NotImplementedError

    def inner_parameters(self) -> Array:
        """The numbers that predictions are computed from, where `params` would lose digits."""
        return self.parameter_vector()

    def slopes(self, x: ArrayLike) -> Any:
        """The (n, k) derivative of the predictions by `inner_parameters`, dense or sparse."""
        raise NotImplementedError

    def deviation(self, x: ArrayLike, spread: Array) -> Array:
        """The standard error of each prediction, where `spread @ spread.T` is the inner parameters' covariance."""
        return np.linalg.norm(self.slopes(x) @ spread, axis=1)
