"""Models that need more than a method's run of the engine name a route, which stands between `fit` and the method."""

from collections.abc import Callable
from typing import Any

from inlier.fitting.request import Request
from inlier.fitting.result import Fit
from inlier.fitting.review import fit_and_review
from inlier.fitting.smoothing import fit_smoother

# Each takes the request, the method as the user gave it, and the function that runs that method.
ROUTES: dict[str, Callable[[Request, Any, Callable[[Request], Fit[Any]]], Fit[Any]]] = {
    "review": fit_and_review,
    "smoother": fit_smoother,
}
