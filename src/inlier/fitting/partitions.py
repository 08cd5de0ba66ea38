"""The last steps of a large fit, as sums over partitions. Their size is fixed, so the bits do not depend on threads."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from inlier.engine.arrays import Array
from inlier.engine.finish import MOST_SWEEPS, absorb, label, sweep
from inlier.engine.job import INLIER_MASS
from inlier.engine.problem import Estimate, Problem
from inlier.fitting.threads import map_threads

PARTITION_ROWS = 1 << 16
LEAD_IN_THINNING = 8


def sweep_table(estimate: Estimate, table: Array, root_weights: Array | None = None, thinning: int = 1) -> Array:
    """The engine's sums over a table, for the model and the noise of `estimate`."""

    def sweep_partition(start: int) -> Array:
        problem = estimate.resume(table, root_weights)
        sweep(problem.job, start, min(start + PARTITION_ROWS, table.shape[1]), thinning)
        return problem.sums.copy()

    starts = range(0, max(table.shape[1], 1), PARTITION_ROWS)
    return np.sum(map_threads(sweep_partition, starts, _workers(estimate)), axis=0)


def label_table(estimate: Estimate, table: Array, root_weights: Array | None = None) -> tuple[Array, NDArray[np.bool_]]:
    """The residuals and the inliers of a published estimate."""
    residuals, inliers = np.empty(table.shape[1]), np.empty(table.shape[1], np.bool_)

    def label_partition(start: int) -> None:
        problem, rows = estimate.resume(table, root_weights), slice(start, start + PARTITION_ROWS)
        label(problem.job, start, residuals[rows], inliers[rows])

    map_threads(label_partition, range(0, table.shape[1], PARTITION_ROWS), _workers(estimate))
    return residuals, inliers


def settle_table(problem: Problem) -> None:
    """`settle_over` the job's own table. A step on a part of the rows first mostly saves a pass over all of them."""
    job, table = problem.job, problem.table
    problem.sums[:] = sweep_table(problem.estimate(), table, problem.root_weights, LEAD_IN_THINNING)
    if problem.sums[INLIER_MASS] > 2 * job.inlier_mass:
        absorb(job)
    settle_over(problem, lambda estimate: [sweep_table(estimate, table, problem.root_weights)])


def settle_over(problem: Problem, sums_of: Callable[[Estimate], Iterable[Array]]) -> None:
    """Move a fit of the working set to that of all rows."""
    for _ in range(MOST_SWEEPS):
        problem.sums[:] = sum(sums_of(problem.estimate()))
        if absorb(problem.job):
            return


def _workers(estimate: Estimate) -> int | None:
    return 1 if estimate.geometry.blank_job.python_kernels else None  # Users' code need not be thread-safe.
