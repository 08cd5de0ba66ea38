"""What the optimiser does when the plain step will not do: damp it, hold it at a bound, or bend it along a valley."""

import math

import numpy as np

from inlier.compiled import Floats, address_of, floats_at, routine, scalar_stage
from inlier.engine.job import (
    GIVEN_WEIGHTS,
    UNSCALED,
    Job,
    normal_matrix,
    sums_length,
)
from inlier.engine.requests import measure, move
from inlier.engine.steps import solve_normal
from inlier.engine.sums import accumulate, clear_sums, weighted_cost
from inlier.linalg.dense import copy_into

HELD = 1e40  # The damping of a direction that a bound blocks.
MOST_TURN = 0.4  # Of a step's length.


@scalar_stage
def solve_stiffened(job: Job, damping: float, scales: Floats, held: Floats, delta: Floats) -> float:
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
def steps_plainly(job: Job) -> bool:
    """Whether the free directions are known to be the vector's first entries, in the user's own units."""
    return job.scaling == UNSCALED


@scalar_stage
def hold_blocked(job: Job, delta: Floats, held: Floats) -> bool:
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
    if steps_plainly(job):
        held, scales, trial = np.zeros(job.free), np.empty(job.free), np.empty(job.size)
        copy_into(trial, floats_at(job.trial, job.size))
        for entry in range(job.free):
            scales[entry] = normal_matrix(job)[entry, entry]
        while move(job, job.vector, address_of(delta), job.trial) and hold_blocked(job, delta, held):
            gain = solve_stiffened(job, 0.0, scales, held, delta)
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
def bend_step(job: Job, scales: Floats, held: Floats, delta: Floats, cost: float) -> float:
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
    solve_stiffened(job, job.damping, scales, held, bent)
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
