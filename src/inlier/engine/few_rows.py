"""With few rows a noise estimate is too shaky to reject any, so each rejection must pass an exact test.

Under Gaussian noise, the cost of a subset over the cost of the whole follows a Beta law. Bonferroni's bound
pays for the choice of the subset.
"""

import math

import numpy as np

from inlier.compiled import Floats, floats_at, routine, scalar_stage
from inlier.engine.job import GIVEN_WEIGHTS, MATCHES, REGRESSION, Job
from inlier.engine.optimiser import minimise
from inlier.engine.probability import gaussian_reach, log_beta_tail, log_choose
from inlier.engine.requests import copy_vector, measure
from inlier.engine.sampling import propose
from inlier.engine.sums import weighted_cost
from inlier.linalg.dense import copy_into, fill, rank_of

FEW_SPARE_ROWS = 22  # Beyond those that the parameters use up.
LEAST_TESTABLE_DOF, LEAST_TESTABLE_DOF_OF_MATCHES = 11, 9
REJECTION_LEVEL, GAP_LEVEL = 0.003, 0.003
OVERCOUNT = 2.7
PLAIN_SAMPLES = 24


@routine
def has_few_rows(job: Job) -> bool:
    return job.residual_size * (job.held - FEW_SPARE_ROWS) <= job.free


@routine
def is_testable(job: Job) -> bool:
    least = LEAST_TESTABLE_DOF_OF_MATCHES if job.family == MATCHES else LEAST_TESTABLE_DOF
    return job.residual_size * job.held - job.free >= least


@scalar_stage
def start_plainly(job: Job) -> None:
    """Replace `vector` by a sample's model wherever that has a lower sum of squares over all rows."""
    picks, least = np.empty(job.sample_size, np.int64), math.inf
    fill(floats_at(job.weight, job.count), 1.0)
    for draw in range(min(PLAIN_SAMPLES, job.max_trials) + 1):
        for solution in range(propose(job, picks) if draw else 1):
            candidate = job.candidates + 8 * solution * job.size if draw else job.vector
            measure(job, candidate, 0, job.count)
            if weighted_cost(job) < least:
                least = weighted_cost(job)
                copy_vector(job, job.vector, candidate)
    measure(job, job.vector, 0, job.count)


@scalar_stage
def _fit_nearest(job: Job, kept: int, tolerance: float) -> float:
    """Least squares on the `kept` rows nearest the current model. Returns the largest of their new residuals."""
    squared, weight, largest = floats_at(job.squared, job.count), floats_at(job.weight, job.count), 0.0
    for row in range(job.count):
        weight[row] = rank_of(squared, row) < kept
    minimise(job, GIVEN_WEIGHTS, tolerance, 100)
    for row in range(job.count):
        largest = max(largest, squared[row] if weight[row] else 0.0)
    return math.sqrt(largest)


@routine
def _is_justified(job: Job, costs: Floats, kept: int, whole: int) -> bool:
    """Whether the best `kept` rows fit too well to be just the lucky part of `whole` clean ones."""
    dropped, dof = whole - kept, job.residual_size * kept - job.free
    if dof < 1:
        return False
    # Bonferroni counts subsets that overlap as separate chances. That overcounts most where a few rows are
    # dropped and many degrees of freedom remain, and not at all where few remain.
    overcount = OVERCOUNT ** (min(dropped, 4) - 1.0) if 5 * dropped <= whole + 1 else 1 / (dropped * dropped)
    if log_beta_tail(costs[kept] / costs[kept + 1], dof / 2, job.residual_size / 2) > math.log(GAP_LEVEL):
        overcount = min(overcount, 0.1)  # The nearest dropped row does not stand clear, so these may be a tail.
    tail = log_beta_tail(costs[kept] / costs[whole], dof / 2, job.residual_size * dropped / 2)
    return log_choose(whole, dropped) + tail < math.log(REJECTION_LEVEL * overcount)


@scalar_stage
def choose_among_few(job: Job) -> int:
    """Grow the inliers from `vector` and shrink them again. Fit the largest set that holds up, and count it."""
    least = min(job.sample_size, job.count)
    vectors, costs = np.empty((job.count + 1) * job.size), np.empty(job.count + 1)
    vector, chosen = floats_at(job.vector, job.size), least if job.threshold else job.count
    measure(job, job.vector, 0, job.count)
    fill(costs, math.inf)
    # Growing is not misled by outliers that mask each other, and shrinking not by a lucky handful.
    for turn in range(least, max(2 * job.count - least, least + 1)):
        kept = job.count - abs(job.count - turn)
        if kept == job.count and job.family != REGRESSION:
            start_plainly(job)  # The nearest few may have led to a model from which there is no way back.
        if _fit_nearest(job, kept, 1e-4) <= job.threshold:
            chosen = max(chosen, kept)
        # On a grid a perfect fit is luck, worth no more than the rounding error.
        cost = max(job.cost, max(job.residual_size * kept - job.free, 1) * job.grid * job.grid / 3)
        if not cost >= costs[kept]:
            costs[kept] = cost
            copy_into(vectors[kept * job.size :], vector)
    for kept in range(0 if job.threshold else job.count - 1, least, -1):
        if _is_justified(job, costs, kept, chosen):
            chosen = kept
    copy_into(vector, vectors[chosen * job.size :][: job.size])
    measure(job, job.vector, 0, job.count)
    largest = _fit_nearest(job, chosen, 1e-16)
    dof = job.residual_size * chosen - job.free
    job.noise = math.sqrt(job.cost / dof) if dof > 0 else 0.0
    job.sigma = max(job.noise, job.grid if job.noise > 1e-6 * job.grid else job.rounding)
    # The boundary must fall in the gap between the rows that were kept and the rest.
    squared, weight = floats_at(job.squared, job.count), floats_at(job.weight, job.count)
    job.cutoff = max(gaussian_reach(job.residual_size) * job.sigma, 1.001 * largest)
    for row in range(job.count):
        if not weight[row]:
            job.cutoff = min(job.cutoff, (largest + math.sqrt(squared[row])) / 2)
    return chosen
