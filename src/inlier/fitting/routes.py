"""Models that need more than a method's run of the engine name a route, which stands between `fit` and the method."""

from collections.abc import Callable
from typing import Any

from inlier.fitting.designs import fit_design
from inlier.fitting.nonlinear import fit_nonlinear
from inlier.fitting.request import Request
from inlier.fitting.result import Fit
from inlier.fitting.review import fit_and_review
from inlier.fitting.smoothing import fit_smoother

# Each takes the request, the method as the user gave it, and the function that runs that method.
ROUTES: dict[str, Callable[[Request, Any, Callable[[Request], Fit[Any]]], Fit[Any]]] = {
    "nonlinear": fit_nonlinear,
    "review": fit_and_review,
    "design": fit_design,
    "smoother": fit_smoother,
}
