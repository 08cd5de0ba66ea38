"""The one Levenberg-Marquardt. A robust loss enters as weights, which stay fixed within a step."""

import math

import numpy as np

from inlier.compiled import Floats, address_of, floats_at, scalar_stage
from inlier.engine.corrections import bend_step, hold_blocked, solve_stiffened, solve_within_bounds, steps_plainly
from inlier.engine.job import (
    FAR,
    GAUSS_MIXTURE,
    INLIER_MASS,
    SCALAR_SUMS,
    WEIGHT_TOTAL,
    Job,
    normal_matrix,
)
from inlier.engine.requests import copy_vector, measure, move
from inlier.engine.steps import solve_normal
from inlier.engine.sums import accumulate, clear_sums, weighted_cost

FIRST_DAMPING, LEAST_DAMPING, ATTEMPTS = 1e-4, 1e-18, 12
FASTEST_RELIEF = 0.03  # Of the damping, after a step that gained what it promised.
COST_ROUNDING = 1e-12
PATIENCE = 3
MEMORY = 0.5  # The share of a past curvature that still damps the next step.
GOOD_SHARE = 0.75  # Of its promise: a step that gains less may have left a curved valley.


@scalar_stage
def _advance(job: Job, scales: Floats) -> bool:
    """`iterate`, with each direction damped by the largest curvature that `scales` has lately seen along it.

    A parameter whose effect is fading therefore stays damped, and does not run off to where it has none.
    """
    clear_sums(job)
    accumulate(job, False)
    sums, scratch = floats_at(job.sums, SCALAR_SUMS), np.zeros(2 * job.free)
    delta, held = scratch[: job.free], scratch[job.free :]
    job.inlier_mass, job.weight_total = sums[INLIER_MASS] + 1e-9, sums[WEIGHT_TOTAL] + 1e-9
    job.cost, moved = normal_matrix(job)[job.free, job.free], False
    for entry in range(job.free):
        scales[entry] = max(MEMORY * scales[entry], normal_matrix(job)[entry, entry])
    blur = 1e-15 * job.unit  # Of one residual.
    rounding = COST_ROUNDING * job.cost + blur * (job.weight_total * blur + 4 * math.sqrt(job.cost))
    attempts, growth, achieved, promised, is_holding = 0, 4.0, 1.0, 0.0, False
    while attempts < ATTEMPTS:
        is_plain = not (job.damping or is_holding)
        promised = solve_normal(job, 0.0, delta) if is_plain else solve_stiffened(job, job.damping, scales, held, delta)
        if move(job, job.vector, address_of(delta), job.trial):
            if steps_plainly(job) and hold_blocked(job, delta, held):
                is_holding = True
                continue
            measure(job, job.trial, 0, job.count)
            cost = weighted_cost(job)
            is_poor = job.cost - GOOD_SHARE * promised + 10 * rounding < cost < FAR
            if is_poor and steps_plainly(job) and job.loss < GAUSS_MIXTURE:
                cost = bend_step(job, scales, held, delta, cost)
            if cost <= job.cost + rounding:
                achieved = (job.cost - cost) / promised if promised > rounding else 1.0
                job.cost, moved = cost, True
                break
        if not promised > rounding:
            break
        job.damping = job.damping * growth if job.damping else FIRST_DAMPING
        attempts, growth = attempts + 1, 2 * growth
    job.gain = solve_within_bounds(job, delta) if job.damping else promised
    # Nielsen's rule: the damping follows how much of its promise the step kept.
    job.damping *= max(1 - (2 * achieved - 1) ** 3, FASTEST_RELIEF)
    if not moved or job.damping < LEAST_DAMPING or promised > 0.999 * job.gain:
        job.damping = FIRST_DAMPING if moved and achieved < 0.25 else 0.0
    if moved:
        copy_vector(job, job.vector, job.trial)
    else:
        measure(job, job.vector, 0, job.count)
    return moved


@scalar_stage
def iterate(job: Job) -> bool:
    """Weigh the measured rows, take one step that lowers their cost, and measure them again.

    Returns whether such a step was found.
    """
    return _advance(job, np.zeros(job.free))


@scalar_stage
def minimise_from(job: Job, loss: int, damping: float, tolerance: float, rounds: int) -> bool:
    """`minimise`, with this damping for the first step."""
    job.loss, job.damping = loss, damping
    scales, least_gain, idle = np.zeros(job.free), math.inf, 0
    measure(job, job.vector, 0, job.count)
    for _ in range(rounds):
        if not _advance(job, scales) or job.gain <= tolerance * job.cost + job.weight_total * (1e-15 * job.unit) ** 2:
            return True
        # Rounding in the residuals or their slopes puts a floor under the promise.
        floor = 100 * COST_ROUNDING * job.cost + job.weight_total * job.rounding**2
        idle += least_gain <= job.gain < floor and not job.damping
        least_gain = min(least_gain, job.gain)
        if idle >= PATIENCE:
            return True
    return False


@scalar_stage
def minimise(job: Job, loss: int, tolerance: float, rounds: int) -> bool:
    """Descend from `vector` until a step promises under `tolerance` of the cost, and say whether it got there."""
    return minimise_from(job, loss, 0.0, tolerance, rounds)
