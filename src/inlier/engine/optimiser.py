"""The one Levenberg-Marquardt. A robust loss enters as weights, which stay fixed within a step."""

import math

import numpy as np

from inlier.compiled import REORDERED, Floats, address_of, floats_at, routine, scalar_stage, stage
from inlier.engine.job import (
    FAR,
    GAUSS_MIXTURE,
    GIVEN_WEIGHTS,
    INLIER_MASS,
    SCALAR_SUMS,
    UNSCALED,
    WEIGHT_TOTAL,
    Job,
    normal_matrix,
    sums_length,
)
from inlier.engine.requests import copy_vector, measure, move
from inlier.engine.steps import find_limits, free_step, limited_step
from inlier.engine.sums import accumulate, clear_sums
from inlier.linalg.dense import copy_into

FIRST_DAMPING, LEAST_DAMPING, ATTEMPTS = 1e-4, 1e-18, 12
FASTEST_RELIEF = 0.03  # Of the damping, after a step that gained what it promised.
COST_ROUNDING = 1e-12
HELD = 1e40  # The damping of a direction that a bound blocks.
PATIENCE = 3
MEMORY = 0.5  # The share of a past curvature that still damps the next step.
GOOD_SHARE = 0.75  # Of its promise: a step that gains less may have left a curved valley.
MOST_TURN = 0.4  # Of a step's length.


@scalar_stage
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


@scalar_stage
def _solve_stiffened(job: Job, damping: float, scales: Floats, held: Floats, delta: Floats) -> float:
    """`solve_normal` with `damping` times `scales` added to the diagonal, and no move in the `held` directions."""
    normal, diagonal = normal_matrix(job), np.empty(job.free)
    for entry in range(job.free):
        diagonal[entry] = normal[entry, entry]
        normal[entry, entry] += (damping + HELD * held[entry]) * scales[entry]
    promised = solve_normal(job, 0.0, delta)
    for entry in range(job.free):
        normal[entry, entry] = diagonal[entry]
        delta[entry] *= 1 - held[entry]
        promised += damping * scales[entry] * delta[entry] * delta[entry]
    return promised


@routine(inline=True)
def _steps_plainly(job: Job) -> bool:
    """Whether the free directions are known to be the vector's first entries, in the user's own units."""
    return job.scaling == UNSCALED


@scalar_stage
def _hold_blocked(job: Job, delta: Floats, held: Floats) -> bool:
    """Hold each direction in which a bound, or rounding, undid a step downhill. Say whether there was one."""
    vector, trial, found = floats_at(job.vector, job.free), floats_at(job.trial, job.free), False
    for entry in range(job.free):
        if trial[entry] == vector[entry] and delta[entry] * normal_matrix(job)[job.free, entry] < 0:
            held[entry], found = 1.0, True
    return found


@scalar_stage
def solve_within_bounds(job: Job, delta: Floats) -> float:
    """The undamped `solve_normal`, among the directions that no bound blocks."""
    gain = solve_normal(job, 0.0, delta)
    if _steps_plainly(job):
        held, scales, trial = np.zeros(job.free), np.empty(job.free), np.empty(job.size)
        copy_into(trial, floats_at(job.trial, job.size))
        for entry in range(job.free):
            scales[entry] = normal_matrix(job)[entry, entry]
        while move(job, job.vector, address_of(delta), job.trial) and _hold_blocked(job, delta, held):
            gain = _solve_stiffened(job, 0.0, scales, held, delta)
        copy_into(floats_at(job.trial, job.size), trial)
    return gain


@scalar_stage
def _try_step(job: Job, delta: Floats) -> float:
    """Move to `trial`, measure the rows there, and return their cost."""
    if not move(job, job.vector, address_of(delta), job.trial):
        return math.inf
    measure(job, job.trial, 0, job.count)
    return weighted_cost(job)


@scalar_stage
def _bend_step(job: Job, scales: Floats, held: Floats, delta: Floats, cost: float) -> float:
    """Follow a curved valley: from the errors at `trial`, solve once more with the same slopes. Returns the new cost.

    This is the geodesic acceleration of Transtrum and Sethna (2012), with the whole step as the difference.
    """
    sums, normal, loss = floats_at(job.sums, sums_length(job.free)), normal_matrix(job), job.loss
    saved, bent = np.empty(len(sums)), np.empty(job.free)
    copy_into(saved, sums)
    job.loss = GIVEN_WEIGHTS
    clear_sums(job)
    accumulate(job, False)
    for entry in range(job.free):
        normal[job.free, entry] += job.damping * scales[entry] * delta[entry]
    _solve_stiffened(job, job.damping, scales, held, bent)
    copy_into(sums, saved)
    job.loss, length, turn = loss, 0.0, 0.0
    for entry in range(job.free):
        length += scales[entry] * delta[entry] * delta[entry]
        turn += scales[entry] * bent[entry] * bent[entry]
        bent[entry] += delta[entry]
    if not turn < MOST_TURN**2 * length:
        return cost
    bent_cost = _try_step(job, bent)
    return bent_cost if bent_cost <= cost else _try_step(job, delta)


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
        promised = (
            solve_normal(job, 0.0, delta) if is_plain else _solve_stiffened(job, job.damping, scales, held, delta)
        )
        if move(job, job.vector, address_of(delta), job.trial):
            if _steps_plainly(job) and _hold_blocked(job, delta, held):
                is_holding = True
                continue
            measure(job, job.trial, 0, job.count)
            cost = weighted_cost(job)
            is_poor = job.cost - GOOD_SHARE * promised + 10 * rounding < cost < FAR
            if is_poor and _steps_plainly(job) and job.loss < GAUSS_MIXTURE:
                cost = _bend_step(job, scales, held, delta, cost)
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
