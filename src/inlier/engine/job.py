"""The state of one fit: a record of numbers, and one block of memory that its addresses point into.

Rows are stored by coordinate in blocks of `BLOCK`, so that loops over them vectorise. Lengths are in working
units, those of the centred and scaled data, unless a name says `raw`.
"""

import ctypes

import numpy as np

from inlier.compiled import (
    Floats,
    Matrix,
    address_of,
    brief_stage,
    check_signals,
    floats_at,
    record,
    record_viewer,
    routine,
    scalar_stage,
    stage,
)
from inlier.linalg.dense import copy_into

BLOCK = 128
RUNGS = 14
FAR = 1e200  # The squared residual of a row that is left out, or that the model cannot place.
WORK_BETWEEN_SIGNALS = 20_000_000  # Units of about a nanosecond.

REGRESSION, SHAPE, MATCHES = range(3)
COMMON_SCALE, SCALE_PER_SIDE, SCALE_PER_COLUMN, UNSCALED = range(4)
LEAST_SQUARES, TRUNCATED, HUBER, CAUCHY, TUKEY, GIVEN_WEIGHTS, GAUSS_MIXTURE, STUDENT_MIXTURE = range(8)
FOUND, TOO_FEW_ROWS, DEGENERATE, CHANCE, CLUMPS, ON_A_LINE = range(6)

# `sums` holds these numbers, then the matrices that `normal_matrix` and `sandwich_matrices` give.
INLIER_MASS, INLIER_SQUARES, WEIGHT_TOTAL, SCALAR_SUMS = range(4)


class Cancelled(Exception):
    """Ends a job on a worker thread whose result is no longer wanted."""


@record
class Job(ctypes.Structure):
    # The model, as `Geometry` describes it.
    kernels: int
    python_kernels: int
    family: int
    scaling: int
    centred: int
    columns: int
    coordinates: int
    split: int
    sample_size: int
    clean_size: int
    residual_size: int
    free: int
    size: int
    solutions: int
    needs_area: int
    span: float
    blocks_per_call: int

    # The request.
    table: int  # (columns, length) raw values.
    length: int
    table_root_weights: int  # Square roots of the weights, or 0.
    ranking: int  # Row numbers, best score first.
    ranked: int
    capacity: int  # Most rows in the working set; a multiple of `BLOCK`.
    keep_repeats: int
    raw_threshold: float  # 0 where it is to be found.
    raw_grid: float  # Half a step of the readings that their values alone do not show, or 0.
    has_start: int
    confidence: float
    max_trials: int
    textbook: int  # Count inliers and do not polish.
    stop_ratio: float
    random_state: int
    cancelled: int
    work: int

    # The frame.
    usable: int  # Rows of the table that are finite and have weight.
    held: int  # Rows in the working set.
    count: int  # The first rows of it, which passes now cover.
    total_credit: float  # Of those rows.
    unit: float  # The extent of the data in the direction of the residual.
    raw_factor: float  # Raw units of the residual in a working unit.
    density: float  # Of structureless rows near a model, per `unit` of residual.
    rounding: float  # No noise can be told below this.
    grid: float  # Half the step of the grid that the data lie on, or else `rounding`.
    threshold: float  # The given one, or 0.

    # The estimate.
    loss: int
    cutoff: float  # Of a loss that is not a mixture.
    sigma: float  # The scale of the inliers' law, kept between `least_sigma` and `most_sigma`.
    least_sigma: float
    most_sigma: float
    noise: float
    inlier_mass: float
    weight_total: float
    background: float  # Outliers per unit of residual near the model.
    has_remote_rows: int  # Whether any row near the model has so much leverage that it is distrusted.
    damping: float
    gain: float  # The fall in cost that the last Gauss-Newton step promised.
    cost: float
    rank: int
    at_limit: int
    trials: int
    ran_out: int
    verdict: int
    log_false_alarms: float
    testable: int
    raw_boundary: float  # Between inliers and outliers.
    run_length: int
    run_rejected: int

    # Addresses, set by `attach`.
    memory: int
    center: int
    scale: int
    extent: int
    template: int  # A valid model that carries the constants.
    trial: int
    sample: int
    candidates: int
    chance: int
    rows: int
    root_weight: int
    credit: int  # Below 1 for matches that share a point.
    jacobians: int
    products: int
    vector: int  # From here to `end` lies all that `snapshot` saves.
    raw_vector: int
    whitener: int
    sums: int
    errors: int
    squared: int
    weight: int
    posterior: int
    leverage: int  # Per unit of weight.
    end: int


job_at = record_viewer(Job)  # In compiled code, the job at an address.
JOB_WORDS = ctypes.sizeof(Job) // 8


@routine(inline=True)
def sums_length(free: int) -> int:
    return SCALAR_SUMS + (free + 1) * (free + 1) + 2 * free * free


@routine(inline=True, allocates=True)
def normal_matrix(job: Job) -> Matrix:
    """The lower triangle of the weighted Gram matrix of the Jacobian, with the residual as a last column."""
    return floats_at(job.sums + 8 * SCALAR_SUMS, (job.free + 1, job.free + 1))


@routine(inline=True, allocates=True)
def sandwich_matrices(job: Job) -> np.ndarray:
    """Lower triangles: the curvature that moving weights take away, and the spread of the gradient."""
    return floats_at(job.sums + 8 * (SCALAR_SUMS + (job.free + 1) * (job.free + 1)), (2, job.free, job.free))


@routine(inline=True, allocates=True)
def blocked(address: int, width: int, job: Job) -> np.ndarray:
    """An array of the working set with `width` numbers a row, as (block, column, row in the block)."""
    return floats_at(address, (job.capacity // BLOCK, width, BLOCK))


@routine
def _claim(job: Job, words: int) -> int:
    address = job.end
    job.end += (8 * words + 63) & -64
    return address


@brief_stage
def lay_out(job: Job, start: int) -> int:
    """Point the job's arrays into the memory at `start`, each on a cache line, and return the words they take."""
    job.memory, job.end = start, (start + 63) & -64
    job.center, job.scale, job.extent = _claim(job, job.columns), _claim(job, job.columns), _claim(job, job.columns)
    job.template, job.trial = _claim(job, job.size), _claim(job, job.size)
    job.sample, job.candidates = _claim(job, job.sample_size * job.columns), _claim(job, job.solutions * job.size)
    job.chance, job.rows = _claim(job, RUNGS), _claim(job, job.columns * job.capacity)
    job.root_weight, job.credit = _claim(job, job.capacity), _claim(job, job.capacity)
    job.jacobians = _claim(job, min(job.blocks_per_call * BLOCK, job.capacity) * job.residual_size * job.free)
    job.products = _claim(job, BLOCK * (job.residual_size + 1) * (job.free + 1))
    job.vector, job.raw_vector = _claim(job, job.size), _claim(job, job.size)
    job.whitener, job.sums = _claim(job, job.free * job.free), _claim(job, sums_length(job.free))
    job.errors, job.squared = _claim(job, job.residual_size * job.capacity), _claim(job, job.capacity)
    job.weight, job.posterior = _claim(job, job.capacity), _claim(job, job.capacity)
    job.leverage = _claim(job, job.capacity)
    return (job.end - job.center) // 8 + 8


@brief_stage
def attach(job: Job, memory: Floats, table: Matrix, raw_vector: Floats) -> None:
    """Give the job its memory, its data, and a model in raw units that carries the constants."""
    lay_out(job, address_of(memory))
    job.table, job.length = address_of(table), table.shape[1]
    copy_into(floats_at(job.raw_vector, job.size), raw_vector)


@stage
def snapshot(job: Job) -> Floats:
    """A copy of the estimate, so that a rival can be tried."""
    estimate = floats_at(job.vector, (job.end - job.vector) // 8)
    saved = np.empty(JOB_WORDS + len(estimate))
    copy_into(saved, floats_at(address_of(job), JOB_WORDS))
    copy_into(saved[JOB_WORDS:], estimate)
    return saved


@stage
def restore(job: Job, saved: Floats) -> None:
    cancelled = job.cancelled
    copy_into(floats_at(address_of(job), JOB_WORDS), saved[:JOB_WORDS])
    copy_into(floats_at(job.vector, len(saved) - JOB_WORDS), saved[JOB_WORDS:])
    job.cancelled = cancelled


@scalar_stage
def stop_if_interrupted(job: Job) -> None:
    job.work = 0
    check_signals()
    if job.cancelled:  # Signals reach the main thread only, which passes them on through this flag.
        raise Cancelled


@routine(inline=True)
def account(job: Job, work: int) -> None:
    """Add to the work done, and look for Ctrl-C now and then."""
    job.work += work
    if job.work > WORK_BETWEEN_SIGNALS:
        stop_if_interrupted(job)
