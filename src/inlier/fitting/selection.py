"""The choice among nested designs, such as the degrees of a polynomial, by an information criterion."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from inlier.engine.arrays import Array
from inlier.errors import InputError
from inlier.fitting.automatic import fit_auto
from inlier.fitting.losses import fit_least_squares
from inlier.fitting.request import Request
from inlier.fitting.result import Fit
from inlier.models.regression import LinearInParameters

LEAST_SEARCHED, MOST_SEARCHED, PATIENCE = 7, 13, 3  # In terms, for the search among outliers.
LEAST_NOISE = 1e-14  # Of y: a gain below this is rounding.


def _price(terms: Any, rows: int) -> Any:
    """Schwarz's, in units of twice the log-likelihood. It is raised so that a needless term wins 1 time in 100."""
    return terms * (math.log(rows) + 2) * rows / np.maximum(rows - terms, 1)


def choose_terms(request: Request, nested: Sequence[dict[str, Any]], run: Callable[[Request], Fit[Any]]) -> Request:
    """The request with the best of the `nested` options. Unless the method is least squares, outliers have no say."""
    if request.has_start:
        raise InputError('A `start` fixes the number of terms, so it does not go with the option "auto".')
    usable = request.usable()
    if not usable.any():
        raise request.with_options(nested[0]).too_few_rows(0)
    roots = usable * (1.0 if request.root_weights is None else request.root_weights)
    if run is not fit_least_squares:
        roots *= _find_inliers(request, nested[: min(MOST_SEARCHED, int(usable.sum()) // 4 + 2)], roots)
    rows = int(np.count_nonzero(roots))
    most = min(len(nested), max(rows // 2 + 1, min(rows, 2)))
    design = cast(type[LinearInParameters], request.model).design(request.table, roots, nested[most - 1])
    # A term that the earlier ones already span would seem to gain what belongs to the noise.
    independent = np.abs(design.upper.diagonal()[:-1]) > 1e-12 * np.linalg.norm(design.upper[:, :-1], axis=0)
    terms = np.arange(1, np.append(independent, False).argmin() + 1)
    variances = design.nested_costs()[: len(terms)] / np.maximum(rows - terms, 1)
    scores = rows * np.log(np.maximum(variances, LEAST_NOISE**2)) + _price(terms, rows)
    return request.with_options(nested[int(np.argmin(scores))])


def _find_inliers(request: Request, nested: Sequence[dict[str, Any]], roots: Array) -> Any:
    """The inliers of the robust fit under which the data are likeliest, with outliers uniform over the range of y."""
    usable = roots > 0
    y, best, best_terms, inliers = request.table[-1, usable], math.inf, 0, usable
    extent = np.ptp(np.quantile(y, [0.05, 0.95])) or 1.0
    for terms, options in enumerate(nested[: len(y)], 1):
        fit = fit_auto(request.with_options(options))
        share = (fit.inlier_count + 0.5) / (len(y) + 1)
        noise = max(fit.noise, 100 * LEAST_NOISE * (np.median(np.abs(y)) + extent))
        standard = np.minimum(np.abs(fit.residuals[usable]) * roots[usable] / noise, 30.0)
        density = share * np.exp(-standard * standard / 2) / (noise * math.sqrt(2 * math.pi))
        score = -2 * np.log(density + (1 - share) / max(extent, 10 * noise)).sum() + _price(terms, len(y))
        if score < best and fit.dof >= terms:
            best, best_terms, inliers = score, terms, fit.inliers
        if terms >= max(LEAST_SEARCHED, best_terms + PATIENCE):
            break
    return inliers
