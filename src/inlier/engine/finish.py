"""From the working set to the whole table: the last steps over all rows, and each row's residual and label."""

import math

import numpy as np

from inlier.compiled import REORDERED, Flags, Floats, Matrix, address_of, floats_at, keep_alive, scalar_stage, stage
from inlier.engine.corrections import solve_within_bounds
from inlier.engine.geometry import ERRORS
from inlier.engine.job import (
    BLOCK,
    GAUSS_MIXTURE,
    INLIER_MASS,
    INLIER_SQUARES,
    MATCHES,
    SCALAR_SUMS,
    STUDENT_MIXTURE,
    WEIGHT_TOTAL,
    Job,
    blocked,
    normal_matrix,
    sandwich_matrices,
)
from inlier.engine.mixture import least_background, mixture_boundary
from inlier.engine.requests import ask, copy_vector, measure, move, reframe
from inlier.engine.sums import accumulate, clear_sums, find_leverages
from inlier.engine.working_set import load_stretch
from inlier.linalg.dense import fill

MOST_SWEEPS = 6
SETTLED_STEP = 4.0  # In standard errors per parameter. What a Newton step this long leaves is lost in the noise.
SETTLED_EPIPOLAR_STEP = 0.4  # Wrong matches far along their lines hold the model back, so the steps fall short.
SANDWICH_ROWS, MOST_THINNING = 4000, 2
MOST_FADING = 0.7
ROUNDING_MARGIN = 8.0


@stage
def sweep(job: Job, start: int, stop: int, thinning: int) -> None:
    """Set `sums` from these rows of the table, or from one in `thinning` of them. It uses up the working set."""
    clear_sums(job)
    job.background = least_background(job)
    # A part of many rows gives the error bars to a few per cent, unless remote rows carry much of them.
    sandwich = 1 if job.has_remote_rows else min(max(job.length // SANDWICH_ROWS, 1), MOST_THINNING)
    for first in range(start, stop, job.capacity):
        load_stretch(job, first, min(first + job.capacity // thinning, stop), False)
        fill(floats_at(job.weight, job.count), 0.0)  # Among so many rows, none has pulled the model to itself.
        if job.has_remote_rows:
            find_leverages(job, job.vector)
        else:
            fill(floats_at(job.leverage, job.count), 0.0)
        measure(job, job.vector, 0, job.count)
        accumulate(job, sandwich)


@scalar_stage
def read_noise(job: Job) -> None:
    """Set `noise` to the deviation of the inliers that `sums` hold."""
    sums = floats_at(job.sums, SCALAR_SUMS)
    job.inlier_mass, job.weight_total = sums[INLIER_MASS] + 1e-9, sums[WEIGHT_TOTAL] + 1e-9
    if job.sigma < job.most_sigma or job.loss != GAUSS_MIXTURE:
        dof = job.residual_size * job.inlier_mass - job.free
        job.noise = math.sqrt(max(sums[INLIER_SQUARES], 0.0) / dof) if dof > 0.5 else 0.0


@scalar_stage
def absorb(job: Job) -> bool:
    """Take a Newton step from the `sums` of all rows, and say whether the fit has settled."""
    delta, mass, sigma = np.empty(job.free), job.inlier_mass, job.sigma
    gain = solve_within_bounds(job, delta)
    whitener, fading, lost = floats_at(job.whitener, (job.free, job.free)), sandwich_matrices(job)[0], 0.0
    for direction in range(job.free):
        for a in range(direction + 1):
            for b in range(a + 1):
                lost += whitener[direction, a] * fading[a, b] * whitener[direction, b] * (1 + (a != b)) / job.free
    for entry in range(job.free):
        delta[entry] /= 1 - min(lost, MOST_FADING)  # The weights move with the model, which flattens the cost.
    if move(job, job.vector, address_of(delta), job.trial):
        copy_vector(job, job.vector, job.trial)
        floats_at(job.sums, SCALAR_SUMS)[INLIER_SQUARES] -= gain
    else:
        gain = 0.0
    keep_alive(delta)
    read_noise(job)
    job.background *= job.inlier_mass / mass
    scale = math.sqrt(normal_matrix(job)[job.free, job.free] / (job.residual_size * job.weight_total))
    job.sigma = min(max(scale if job.loss == STUDENT_MIXTURE else job.noise, job.least_sigma), job.most_sigma)
    step = SETTLED_EPIPOLAR_STEP if job.family == MATCHES and job.residual_size == 1 else SETTLED_STEP
    return gain <= job.free * (step * sigma) ** 2 and abs(job.sigma / sigma - 1) < 0.1


@scalar_stage
def _raw_rounding(job: Job) -> float:
    """How far the raw model's residuals stray from the working ones, on the inliers of the first block."""
    count, rows = min(job.count, BLOCK), blocked(job.rows, job.columns, job)[0]
    center, scale = floats_at(job.center, job.columns), floats_at(job.scale, job.columns)
    raw_rows, raw_errors = np.empty((job.columns, BLOCK)), np.empty((job.residual_size, BLOCK))
    for column in range(job.columns):
        for row in range(count):
            raw_rows[column, row] = rows[column, row] * scale[column] + center[column]
    ask(job, ERRORS, job.raw_vector, address_of(raw_rows), address_of(raw_errors), count)
    keep_alive(raw_rows)
    worst = 0.0
    errors, posterior = blocked(job.errors, job.residual_size, job)[0], floats_at(job.posterior, count)
    for row in range(count):
        if posterior[row] > 0.5:
            raw = working = 0.0
            for component in range(job.residual_size):
                raw += raw_errors[component, row] * raw_errors[component, row]
                working += errors[component, row] * errors[component, row]
            gap = abs(math.sqrt(raw) - math.sqrt(working) * job.raw_factor)
            worst = gap if worst < gap < math.inf else worst
    return worst


@scalar_stage
def find_boundary(job: Job) -> float:
    """The residual that divides inliers from outliers, in working units."""
    if job.threshold:
        return job.threshold
    return mixture_boundary(job) if job.loss >= GAUSS_MIXTURE else job.cutoff


@scalar_stage
def publish(job: Job) -> None:
    """Set `raw_vector` and `raw_boundary`."""
    reframe(job, job.vector, job.raw_vector, True)
    job.raw_boundary = job.raw_threshold
    if not job.raw_threshold:
        # Far from the origin, exact data are only as exact as the raw model can be evaluated.
        measure(job, job.vector, 0, min(job.count, BLOCK))
        job.raw_boundary = max(find_boundary(job) * job.raw_factor, ROUNDING_MARGIN * _raw_rounding(job))


@stage
def label(job: Job, start: int, residuals: Floats, inliers: Flags) -> None:
    """Write the residuals of `raw_vector` and the inliers for the rows from `start` on."""
    dimension, boundary = job.residual_size, job.raw_boundary
    errors = blocked(job.errors, dimension, job)
    for done in range(0, len(residuals), job.capacity):
        load_stretch(job, start + done, start + min(done + job.capacity, len(residuals)), True)
        ask(job, ERRORS, job.raw_vector, job.rows, job.errors, job.count)
        for first in range(0, job.count, BLOCK):
            count = min(BLOCK, job.count - first)
            values, marks = residuals[done + first :][:count], inliers[done + first :][:count]
            finite = floats_at(job.root_weight + 8 * first, count)
            for component in range(dimension):
                error = errors[first // BLOCK, component]
                for row in range(count):
                    square = error[row] * error[row] + (values[row] if component else 0.0)
                    values[row] = error[row] if dimension == 1 else square
            for row in range(count):
                value = values[row] if dimension == 1 else math.sqrt(values[row])
                value = value if value == value else math.inf
                values[row] = value if finite[row] else math.nan
                marks[row] = abs(values[row]) <= boundary
            if job.table_root_weights:
                root_weight = floats_at(job.table_root_weights + 8 * (start + done + first), count)
                for row in range(count):
                    marks[row] = (abs(values[row]) * root_weight[row] <= boundary) & (root_weight[row] > 0)


@stage(math=REORDERED)
def sum_over(table: Matrix, wanted: Flags) -> Floats:
    """The sum of each column over the wanted rows."""
    sums = np.empty(len(table))
    for column in range(len(table)):
        values, total = table[column], 0.0
        for row in range(len(wanted)):
            value = values[row]
            total += value if wanted[row] else 0.0
        sums[column] = total
    return sums
