"""Other explanations of the data, tried where the search's best is known to mislead."""

import math

import numpy as np

from inlier.compiled import floats_at, routine, scalar_stage
from inlier.engine.consensus import search
from inlier.engine.few_rows import choose_among_few, has_few_rows, start_plainly
from inlier.engine.job import (
    BLOCK,
    CHANCE,
    CLUMPS,
    FOUND,
    LEAST_SQUARES,
    REGRESSION,
    Job,
    blocked,
    restore,
    snapshot,
)
from inlier.engine.ladder import credit_within
from inlier.engine.losses import peak_density
from inlier.engine.majority import fit_majority
from inlier.engine.mixture import settle
from inlier.engine.optimiser import minimise
from inlier.engine.significance import judge
from inlier.engine.working_set import focus
from inlier.linalg.dense import copy_into, inner

DOUBTFUL = -20.0  # A log of false alarms above this leaves room for a better explanation.
LEAST_SLAB = 0.008  # In extents.
THINNER, SPLIT_THINNER = 4.0, 2.7  # How much thinner a structure within a slab, or within a merger, must be.
SLICE_REACH = 6.0  # In thresholds.
TRIALS_INSIDE_A_FIT = 1000
FLAT_KURTOSIS, ONE_AXIS = 2.4, 0.7  # Gaussian errors have a kurtosis of 3, and half or less on one axis.


@routine
def _is_trusted(job: Job) -> bool:
    """Whether a regression may rest on the structure that the search found."""
    is_most = 3 * job.inlier_mass > 2 * job.count
    return job.inlier_mass > 2 * job.sample_size and (job.verdict == FOUND or (is_most and job.log_false_alarms <= 0))


@scalar_stage
def weigh_majority(job: Job, found: bool) -> None:
    """A regression is never refused: the majority's fit stands unless the search found a tighter, real structure."""
    trusted, noise = found and _is_trusted(job), job.noise
    if trusted and (job.threshold > 0 or 5 * job.inlier_mass < 2 * job.count):
        return
    if found and job.threshold > 0 and (has_few_rows(job) or job.log_false_alarms <= 0):
        return
    searched, job.most_sigma = snapshot(job), math.inf
    fit_majority(job)
    majority = snapshot(job)
    settle(job)
    if trusted and noise <= job.noise:
        restore(job, searched)
        job.ran_out &= 2 * job.inlier_mass < job.count  # The majority's fit would have shown a rival to most rows.
    elif has_few_rows(job):
        restore(job, majority)  # Settling may have let a group of outliers back in, which would then mask each other.
    else:
        job.ran_out = False  # The majority's fit does not depend on the search.
        judge(job)


@scalar_stage
def try_all_rows(job: Job) -> None:
    """In a thick shape the search may settle on a chance streak, so start again from the plain fit."""
    searched, log_false_alarms = snapshot(job), job.log_false_alarms if job.verdict == FOUND else math.inf
    start_plainly(job)
    minimise(job, LEAST_SQUARES, 1e-4, 20)
    job.sigma = math.sqrt(job.cost / (job.residual_size * job.count))
    settle(job)
    judge(job)
    if job.verdict != FOUND or job.log_false_alarms > log_false_alarms:
        restore(job, searched)


@scalar_stage
def look_inside_slab(job: Job) -> None:
    """In flat or long data, a slab that holds them all outscores any thin structure. Search within its density."""
    density = job.inlier_mass / job.count * peak_density(job.noise / job.unit, job.residual_size, False)
    is_slab = job.verdict != FOUND or 4 * job.inlier_mass > 3 * job.count
    if not (is_slab and job.noise > LEAST_SLAB * job.unit and density > 1.5 * job.density):
        return
    slab, thickness, trials = snapshot(job), job.noise, job.trials
    job.density, job.trials = density, 0
    if job.verdict == FOUND:
        job.max_trials = min(job.max_trials, TRIALS_INSIDE_A_FIT)
    if search(job):
        settle(job)
        judge(job)
        if job.verdict == FOUND and job.log_false_alarms < DOUBTFUL / 2 and job.noise < thickness / THINNER:
            job.trials += trials
            job.ran_out &= 2 * job.inlier_mass < job.count
            return
    restore(job, slab)


@scalar_stage
def refuse_slice_of_clumps(job: Job) -> None:
    """A tight threshold cuts a thin slice from anything. If rows are as dense beside it, judge what it is part of."""
    reach = SLICE_REACH * job.threshold
    if credit_within(job, reach, False) < SLICE_REACH / 2 * credit_within(job, job.threshold, False):
        return
    sliced, job.most_sigma, job.sigma = snapshot(job), math.inf, reach
    settle(job)
    judge(job)
    is_clumps = job.verdict == CLUMPS
    restore(job, sliced)
    job.verdict = CLUMPS if is_clumps else job.verdict


@scalar_stage
def is_two_humped(job: Job) -> bool:
    """Whether the inliers' errors are too flat-topped, or too much along one axis, to be one structure's noise."""
    errors, posterior = blocked(job.errors, job.residual_size, job), floats_at(job.posterior, job.count)
    moments, mass, fourth = np.zeros((job.residual_size, job.residual_size)), 1e-9, 0.0
    for row in range(min(job.count, 2 * BLOCK)):
        if posterior[row] > 0.5:
            error = errors[row // BLOCK, :, row % BLOCK]
            mass, fourth = mass + 1, fourth + error[0] ** 4
            for a in range(len(error)):
                for b in range(len(error)):
                    moments[a, b] += error[a] * error[b]
    trace = squares = 0.0
    for a in range(len(moments)):
        trace += moments[a, a]
        squares += inner(moments[a], moments[a])
    if job.residual_size == 1:
        return mass * fourth < FLAT_KURTOSIS * squares
    return squares > ONE_AXIS * trace * trace


@scalar_stage
def _fit_majority_of_inliers(job: Job) -> None:
    """`fit_majority` with the outliers set aside for the while."""
    stored, held = floats_at(job.rows, (job.jacobians - job.rows) // 8), job.held
    saved, rows = np.empty(len(stored)), blocked(job.rows, job.columns, job)
    copy_into(saved, stored)
    posterior, root_weight, job.held = floats_at(job.posterior, held), floats_at(job.root_weight, held), 0
    for row in range(held):
        for column in range(job.columns):
            rows[job.held // BLOCK, column, job.held % BLOCK] = rows[row // BLOCK, column, row % BLOCK]
        root_weight[job.held] = root_weight[row]
        job.held += posterior[row] > 0.5
    fit_majority(job)
    copy_into(stored, saved)
    job.held = held
    focus(job, held)


@scalar_stage
def split_merged(job: Job) -> None:
    """Two structures some deviations apart score better as one thick one. Prefer a thin one that holds most of it."""
    merged, thickness, mass = snapshot(job), job.noise, job.inlier_mass
    _fit_majority_of_inliers(job)
    if job.sigma < thickness / 1.5:
        job.sigma /= 2  # Beside a second structure, the M-scale is too large.
        settle(job)
        if job.grid < job.noise < thickness / SPLIT_THINNER and job.inlier_mass > 0.55 * mass:
            judge(job)
            if job.verdict == FOUND:
                return
    restore(job, merged)


@scalar_stage
def decide_few(job: Job) -> None:
    searched, was_found = snapshot(job), job.verdict == FOUND
    kept = choose_among_few(job)
    judge(job)
    job.ran_out = False
    if not job.testable:
        job.verdict = CHANCE if job.threshold and job.sample_size == kept < job.count else FOUND
    elif job.verdict != FOUND and was_found and job.family != REGRESSION:
        restore(job, searched)
