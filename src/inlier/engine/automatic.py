"""The default method, whole: search, settle, weigh the rivals, and test against chance."""

import math

from inlier.compiled import Flags, Floats, routine, stage
from inlier.engine.consensus import search
from inlier.engine.few_rows import choose_among_few, has_few_rows, is_testable, start_plainly
from inlier.engine.finish import MOST_SWEEPS, absorb, find_boundary, label, publish, read_noise, sweep
from inlier.engine.job import (
    CHANCE,
    DEGENERATE,
    FOUND,
    LEAST_SQUARES,
    REGRESSION,
    SHAPE,
    TOO_FEW_ROWS,
    Job,
    restore,
    snapshot,
)
from inlier.engine.losses import peak_density
from inlier.engine.majority import fit_majority
from inlier.engine.mixture import settle
from inlier.engine.optimiser import minimise
from inlier.engine.runs import find_run
from inlier.engine.significance import judge
from inlier.engine.sums import accumulate, clear_sums
from inlier.engine.working_set import prepare

MOST_SIGMA_PER_THRESHOLD = 0.7  # Keeps a fit within reach of the threshold that the user gave.
LEAST_SLAB, THINNER, TRIALS_INSIDE_A_FIT = 0.008, 4.0, 1000
DOUBTFUL = -20.0  # A log of false alarms above this leaves room for a better explanation.


@routine
def _is_trusted(job: Job) -> bool:
    """Whether a regression may rest on the structure that the search found."""
    is_most = 3 * job.inlier_mass > 2 * job.count
    return job.inlier_mass > 2 * job.sample_size and (job.verdict == FOUND or (is_most and job.log_false_alarms <= 0))


@stage
def _weigh_majority(job: Job, found: bool) -> None:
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


@stage
def _try_all_rows(job: Job) -> None:
    """In a thick shape the search may settle on a chance streak, so start again from the plain fit."""
    searched, log_false_alarms = snapshot(job), job.log_false_alarms if job.verdict == FOUND else math.inf
    start_plainly(job)
    minimise(job, LEAST_SQUARES, 1e-4, 20)
    job.sigma = math.sqrt(job.cost / (job.residual_size * job.count))
    settle(job)
    judge(job)
    if job.verdict != FOUND or job.log_false_alarms > log_false_alarms:
        restore(job, searched)


@stage
def _look_inside_slab(job: Job) -> None:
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
            return
    restore(job, slab)


@stage
def _decide_few(job: Job) -> None:
    searched, was_found = snapshot(job), job.verdict == FOUND
    kept = choose_among_few(job)
    judge(job)
    job.ran_out = False
    if not job.testable:
        job.verdict = CHANCE if job.threshold and job.sample_size == kept < job.count else FOUND
    elif job.verdict != FOUND and was_found and job.family != REGRESSION:
        restore(job, searched)


@stage
def find_structure(job: Job) -> None:
    """Do all that needs only the working set, and set `verdict`."""
    prepare(job)
    if job.usable < job.sample_size:
        job.verdict = TOO_FEW_ROWS
        return
    if job.threshold:
        job.most_sigma = MOST_SIGMA_PER_THRESHOLD * job.threshold
    job.testable = is_testable(job)
    found = job.held >= job.sample_size and search(job)
    if found:
        settle(job)
        judge(job)
    elif job.family != REGRESSION:
        job.verdict = DEGENERATE
        return
    if job.family == REGRESSION:
        _weigh_majority(job, found)
    if has_few_rows(job):
        _decide_few(job)
    elif job.family != REGRESSION and (job.verdict != FOUND or job.log_false_alarms > DOUBTFUL):
        _try_all_rows(job)
    if job.family == SHAPE and not job.threshold and not has_few_rows(job):
        _look_inside_slab(job)
    if job.family == REGRESSION:
        job.verdict = FOUND
    elif job.verdict == FOUND and job.rank < job.free:
        job.verdict = DEGENERATE
        return
    find_run(job, find_boundary(job))
    if job.usable <= job.capacity:
        clear_sums(job)
        accumulate(job, True)
        read_noise(job)


@stage
def fit_automatically(job: Job, residuals: Floats, inliers: Flags) -> int:
    """A whole fit in one call, and so outside the interpreter lock. Returns the number of finite rows."""
    find_structure(job)
    if job.verdict in (TOO_FEW_ROWS, DEGENERATE):
        return 0
    for _ in range(MOST_SWEEPS if job.usable > job.capacity else 0):
        sweep(job, 0, job.length, 1)
        if absorb(job):
            break
    publish(job)
    return label(job, 0, residuals, inliers)
