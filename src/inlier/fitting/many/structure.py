"""One structure between the search and the result, and the engine's fit of it to its own rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inlier.engine.arrays import Array
from inlier.engine.finish import publish, read_noise
from inlier.engine.job import CLUMPS, ON_A_LINE, REGRESSION
from inlier.engine.mixture import settle
from inlier.engine.problem import WORKING_ROWS, Problem
from inlier.engine.significance import judge
from inlier.engine.sums import accumulate, clear_sums
from inlier.engine.working_set import prepare
from inlier.fitting.partitions import settle_over, sweep_table
from inlier.fitting.request import Request
from inlier.fitting.result import Fit

Rows = NDArray[Any]  # Row numbers.

SCALE_PER_DEVIATION = 0.8  # Student's scale that best fits Gaussian noise.
MOST_WIDENING = 2.5  # Of the search's scale: beyond it, the engine's fit has left the structure.


class Subset(Request):
    """A request for some of the rows of another, with the same options and the same scale of weights."""

    def __init__(self, whole: Request, rows: Rows, most_trials: float = math.inf) -> None:
        vars(self).update(vars(whole))
        self.whole, self.numbers, self.most_trials = whole, rows, most_trials
        self.table, self.rows, self.has_start = np.take(whole.table, rows, axis=1), len(rows), False
        del self.arrays
        if whole.weights is not None:
            self.weights = whole.weights[rows]
            self.root_weights = np.sqrt(self.weights)
        if whole.ranking is not None:
            self.ranking = np.argsort(rank_of_rows(whole)[rows])

    def problem(self, capacity: int = WORKING_ROWS) -> Problem:
        problem = super().problem(capacity)
        problem.job.max_trials = int(min(problem.job.max_trials, self.most_trials))
        return problem

    @cached_property
    def arrays(self) -> tuple[Array, ...]:  # type: ignore[override]
        return tuple([np.take(array, self.numbers, axis=0) for array in self.whole.arrays])

    def own_data(self) -> tuple[Array, ...]:
        return ()  # The result gets the data of the whole.

    def residuals(self, vector: Array) -> Array:
        """The size of each row's residual from a raw vector, as that of a row of weight 1."""
        residuals = np.abs(Problem(self.geometry, self.table, vector).labels()[0])
        return residuals if self.root_weights is None else residuals * self.root_weights


def some(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """At most `count` of the rows, at random but in their order."""
    return rows if len(rows) <= count else rows[np.sort(rng.choice(len(rows), count, replace=False))]


def rank_of_rows(request: Request) -> Rows:
    """Each row's place in the order of `scores`."""
    ranks = np.full(request.rows, request.rows)
    ranks[request.ranking] = np.arange(len(request.ranking))
    return ranks


@dataclass(eq=False)
class Structure:
    """A model in raw units.

    Attributes
    ----------
    kind : int
        Which of the competing models it is.
    scale : float
        Of Student's law for its residuals.
    boundary : float
        No member has a larger residual.
    odds : array or None
        At each site of the pass that found it, the odds that a row on the model is a member and no outlier.
        None where position says nothing.
    joins : int or None
        The earlier structure that it is a further piece of.
    fit : Fit or None
        What `inlier.fit` gives, where the structure came from that.
    """

    kind: int
    vector: Array
    scale: float
    false_alarms: float | None
    odds: Array | None = None
    boundary: float = math.inf
    trials: int = 0
    joins: int | None = None
    fit: Fit[Any] | None = None


def settle_on(subset: Subset, structure: Structure) -> Problem | None:
    """Run the engine's mixture from a structure on the working set of some rows, or find that they do not fix it."""
    subset.vector = structure.vector
    problem = subset.problem()
    job = problem.job
    if subset.rows <= job.sample_size or len(prepare(job)) <= job.sample_size:
        return None
    job.sigma = structure.scale / SCALE_PER_DEVIATION / job.raw_factor
    job.most_sigma = max(min(MOST_WIDENING * job.sigma, job.threshold or math.inf), job.grid)
    settle(job)
    return problem if job.rank == job.free or job.family == REGRESSION else None


def refine(subset: Subset, structure: Structure) -> bool:
    """Move a structure to the engine's fit of the rows around it, and say whether they determine such a model."""
    problem = settle_on(subset, structure)
    if problem is None:
        return False
    job = problem.job
    judge(job)
    whitener = problem.view(job.whitener, job.free**2).reshape(job.free, job.free)
    variances = job.noise**2 * np.einsum("ij,ij->j", whitener, whitener)
    if job.verdict in (CLUMPS, ON_A_LINE) or subset.model.undetermined(problem.view(job.vector, job.size), variances):
        return False
    publish(job)
    structure.vector, structure.boundary = problem.view(job.raw_vector, job.size).copy(), job.raw_boundary
    return True


def complete(subset: Subset, problem: Problem) -> None:
    """Take a settled job from its working set to all of its rows, with the sums that its error bars need."""
    job = problem.job
    if job.usable > job.capacity:
        settle_over(problem, lambda estimate: [sweep_table(estimate, subset.table, subset.root_weights)])
    else:
        clear_sums(job)
        accumulate(job, True)
        read_noise(job)
    publish(job)
