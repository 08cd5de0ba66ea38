"""The one Levenberg-Marquardt. A robust loss enters as weights, which stay fixed within a step."""

import numpy as np

from inlier.compiled import REORDERED, Floats, address_of, floats_at, stage
from inlier.engine.job import INLIER_MASS, SCALAR_SUMS, WEIGHT_TOTAL, Job, normal_matrix
from inlier.engine.requests import copy_vector, measure, move
from inlier.engine.steps import find_limits, free_step, limited_step
from inlier.engine.sums import accumulate, clear_sums

FIRST_DAMPING, DAMPING_FACTOR, ATTEMPTS = 1e-4, 10.0, 12
COST_ROUNDING = 1e-12


@stage
def solve_normal(job: Job, damping: float, delta: Floats) -> float:
    """Write the step that `sums` ask for, set `whitener` and `rank`, and return the fall in cost it promises."""
    if find_limits(job):
        return limited_step(job, damping, delta)
    return free_step(job, normal_matrix(job), damping, delta)


@stage(math=REORDERED)
def weighted_cost(job: Job) -> float:
    squared, weight, total = floats_at(job.squared, job.count), floats_at(job.weight, job.count), 0.0
    for row in range(len(squared)):
        total += weight[row] * squared[row]
    return total


@stage
def iterate(job: Job) -> bool:
    """Weigh the measured rows, take one step that lowers their cost, and measure them again.

    Returns whether such a step was found.
    """
    clear_sums(job)
    accumulate(job, False)
    sums, delta = floats_at(job.sums, SCALAR_SUMS), np.empty(job.free)
    job.inlier_mass, job.weight_total = sums[INLIER_MASS] + 1e-9, sums[WEIGHT_TOTAL] + 1e-9
    job.cost, moved = normal_matrix(job)[job.free, job.free], False
    rounding = COST_ROUNDING * job.cost + job.weight_total * (1e-15 * job.unit) ** 2
    for _ in range(ATTEMPTS):
        promised = solve_normal(job, job.damping, delta)
        if move(job, job.vector, address_of(delta), job.trial):
            measure(job, job.trial, 0, job.count)
            cost = weighted_cost(job)
            if cost <= job.cost + rounding:
                job.cost, moved = cost, True
                break
        if not promised > rounding:
            break
        job.damping = max(job.damping * DAMPING_FACTOR, FIRST_DAMPING)
    job.gain = solve_normal(job, 0.0, delta) if job.damping else promised
    job.damping = job.damping / DAMPING_FACTOR if moved and job.damping > 1e-12 else 0.0
    if moved:
        copy_vector(job, job.vector, job.trial)
    else:
        measure(job, job.vector, 0, job.count)
    return moved


@stage
def minimise(job: Job, loss: int, tolerance: float, rounds: int) -> bool:
    """Descend from `vector` until a step promises under `tolerance` of the cost, and say whether it got there."""
    job.loss, job.damping = loss, 0.0
    measure(job, job.vector, 0, job.count)
    for _ in range(rounds):
        if not iterate(job) or job.gain <= tolerance * job.cost + job.weight_total * (1e-15 * job.unit) ** 2:
            return True
    return False
