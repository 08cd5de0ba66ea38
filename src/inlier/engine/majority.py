"""The fit of the majority: a bisquare S-estimate, which half the rows cannot pull away."""

import math

import numpy as np

from inlier.compiled import REORDERED, Floats, address_of, floats_at, scalar_stage, stage
from inlier.engine.job import BLOCK, FAR, GIVEN_WEIGHTS, LEAST_SQUARES, REGRESSION, TUKEY, Job, blocked
from inlier.engine.optimiser import iterate, minimise
from inlier.engine.probability import samples_needed
from inlier.engine.requests import copy_vector, measure
from inlier.engine.sampling import propose
from inlier.engine.working_set import focus
from inlier.linalg.dense import copy_into, fill

BISQUARE_WIDTH = 1.5476  # In deviations: gives a breakdown point of one half.
LEAST_ROWS, ROWS_PER_PARAMETER = 384, 12
LEAST_SAMPLES, MOST_SAMPLES = 50, 1500
FINALISTS, ROUNDS = 5, 25


@stage(math=REORDERED)
def _excess(job: Job, scale: float) -> float:
    """The mean bisquare loss over its target. It is below 1 where the rows' M-scale is below `scale`."""
    squared, total = floats_at(job.squared, job.count), 0.0
    factor = 1 / (job.residual_size * (BISQUARE_WIDTH * scale) ** 2)
    for row in range(len(squared)):
        inside = 1 - min(squared[row] * factor, 1.0)
        total += 1 - inside * inside * inside
    return total / (0.5 * max(job.count - job.free / job.residual_size, 1.0))


@scalar_stage
def m_scale(job: Job, guess: float, tolerance: float) -> float:
    """The bisquare M-scale of the current residuals."""
    scale = guess
    for _ in range(200):
        factor = math.sqrt(_excess(job, scale))
        scale = max(scale * factor, job.rounding)
        if not abs(factor - 1) > tolerance or scale == job.rounding:
            break
    return scale


@scalar_stage
def descend_scale(job: Job, tolerance: float, rounds: int) -> float:
    """Lower the M-scale from `vector` by reweighting, and return it."""
    measure(job, job.vector, 0, job.count)
    job.loss, job.damping, scale = TUKEY, 0.0, m_scale(job, job.unit / 16, tolerance)
    for _ in range(rounds):
        previous, job.cutoff = scale, BISQUARE_WIDTH * math.sqrt(job.residual_size) * scale
        iterate(job)
        scale = m_scale(job, scale, tolerance)
        if scale > (1 - tolerance) * previous:
            break
    return scale


@scalar_stage
def _fit_central_rows(job: Job) -> None:
    """Least squares on the half of the rows nearest the medians: a start that needs no lucky sample."""
    rows, extent = blocked(job.rows, job.columns, job), floats_at(job.extent, job.columns)
    squared, weight = floats_at(job.squared, job.count), floats_at(job.weight, job.count)
    fill(squared, 0.0)
    for column in range(job.coordinates):
        mean, factor = 0.0, job.unit / extent[column] if extent[column] > 0 else 0.0
        for row in range(job.count):
            mean += rows[row // BLOCK, column, row % BLOCK] / job.count
        for row in range(job.count):
            squared[row] += (factor * (rows[row // BLOCK, column, row % BLOCK] - (0.0 if job.centred else mean))) ** 2
    typical = m_scale(job, job.unit, 0.01) * math.sqrt(job.residual_size) * 0.72
    for row in range(job.count):
        weight[row] = 1.0 if squared[row] <= typical * typical else 0.0
    minimise(job, GIVEN_WEIGHTS, 1e-3, 10)


@scalar_stage
def _enter(job: Job, vector: int, finalists: Floats, scales: Floats) -> None:
    """Let a candidate replace the worst finalist, if its M-scale is lower."""
    worst = 0
    for place in range(len(scales)):
        if scales[place] > scales[worst]:
            worst = place
    measure(job, vector, 0, job.count)
    if scales[worst] == FAR or _excess(job, scales[worst]) < 1:
        scales[worst] = min(m_scale(job, min(scales[worst], job.unit), 0.02), FAR / 2)
        copy_vector(job, address_of(finalists) + 8 * worst * job.size, vector)


@scalar_stage
def fit_majority(job: Job) -> None:
    """Leave the S-estimate in `vector` and its scale in `sigma`. The current `vector` is one of the starts."""
    if job.has_start and job.max_trials == 0:  # The start is only to be refined.
        job.sigma = descend_scale(job, 0.005, ROUNDS)
        return
    focus(job, max(LEAST_ROWS, ROWS_PER_PARAMETER * job.free))
    finalists, scales = np.empty((FINALISTS + 2) * job.size), np.empty(FINALISTS + 2)
    fill(scales, FAR)
    _enter(job, job.vector, finalists, scales[:FINALISTS])
    picks = np.empty(job.sample_size, np.int64)
    samples = min(max(3 * samples_needed(0.5, job.sample_size, 0.99), LEAST_SAMPLES), MOST_SAMPLES, job.max_trials)
    for _ in range(int(samples) if job.count >= job.sample_size else 0):
        for solution in range(propose(job, picks)):
            _enter(job, job.candidates + 8 * solution * job.size, finalists, scales[:FINALISTS])
    for place in range(FINALISTS, FINALISTS + 1 + (job.family == REGRESSION)):
        if place == FINALISTS:
            minimise(job, LEAST_SQUARES, 1e-3, 10)
        else:
            _fit_central_rows(job)
        copy_vector(job, address_of(finalists) + 8 * place * job.size, job.vector)
        scales[place] = 0.0
    best, job.sigma = np.empty(job.size), math.inf
    for place in range(len(scales)):
        if scales[place] < FAR:
            copy_into(floats_at(job.vector, job.size), finalists[place * job.size :][: job.size])
            scale = descend_scale(job, 0.005, ROUNDS)
            if scale < job.sigma or job.sigma == math.inf:
                copy_into(best, floats_at(job.vector, job.size))
                job.sigma = scale
    copy_into(floats_at(job.vector, job.size), best)
    focus(job, job.held)
