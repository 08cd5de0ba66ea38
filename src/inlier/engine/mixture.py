"""The noise level, from a mixture of inliers (Gauss or Student) and a background that is flat near the model."""

import math

import numpy as np

from inlier.compiled import (
    REORDERED,
    Floats,
    address_of,
    bits_of,
    float_of,
    floats_at,
    keep_alive,
    routine,
    scalar_stage,
    stage,
)
from inlier.engine.job import FAR, GAUSS_MIXTURE, LEAST_SQUARES, STUDENT_MIXTURE, TRUNCATED, Job, restore, snapshot
from inlier.engine.losses import REMOTE_LEVERAGE, STUDENT_DOF, law, peak_density
from inlier.engine.optimiser import iterate
from inlier.engine.probability import ball_volume, gaussian_reach
from inlier.engine.requests import measure
from inlier.engine.sums import find_leverages
from inlier.linalg.dense import copy_into, fill

NARROWEST_WINDOW, WINDOW = 5.0, 20.0  # In sigmas: the background is measured within this reach.
FLAT_REACH = 0.04  # In extents. Beyond it the background is seldom flat, so a thick structure gets half the window.
SETTLE_ROUNDS, SETTLE_TOLERANCE = 60, 0.004
WIDER_START = 1.3  # The mixture finds its way down more surely than up.
READMITTED_NOISE = 1.25  # Of the noise without those rows: beyond this they disagree among themselves.
FEW_INLIERS = 0.2  # Below this share, a sample may well have missed the remote ones.
EXACT_ROUNDS = 8
STRONG_LEVERAGE = 0.35
LAW_WINDOW = 2.4  # In narrowest windows: further out, a background that slopes would pass for a heavy tail.
STUDENT_GAIN = 4.5  # Nats by which Student's law must win.
MOST_STUDENT_DIMENSION = 12
BINS, HISTOGRAM_ROUNDS = 40, 10  # Two bins to each doubling of the square.


@stage
def largest_residual(job: Job) -> float:
    # Positive floats order as their bits do, and a maximum of integers vectorises.
    squared, far, top = floats_at(job.squared, job.count), bits_of(FAR), 0
    for row in range(len(squared)):
        top = max(top, bits_of(squared[row]) if bits_of(squared[row]) < far else 0)
    return math.sqrt(float_of(top))


@routine
def _reach(job: Job, largest: float) -> float:
    spread = job.sigma * max(1.0, math.sqrt(job.residual_size / 3))
    widest = min(WINDOW * spread, max(WINDOW / 2 * spread, FLAT_REACH * job.unit))
    return min(max(largest, NARROWEST_WINDOW * spread), widest)


@routine
def _set_sigma(job: Job, sigma: float) -> None:
    job.sigma = min(max(sigma, job.least_sigma), job.most_sigma)


@stage(math=REORDERED)
def _update_mixture(job: Job) -> None:
    """Estimate `sigma` and `background` from the weights and residuals that the last step left."""
    dimension, dof = job.residual_size, job.residual_size * job.inlier_mass - job.free
    if dof > 0.5:
        job.noise = math.sqrt(job.cost / job.weight_total * job.inlier_mass / dof)
        _set_sigma(job, job.noise)
    largest = largest_residual(job)
    reach = _reach(job, largest)
    squared, posterior, near = floats_at(job.squared, job.count), floats_at(job.posterior, job.count), 0.0
    for row in range(len(squared)):
        doubt = 1 - posterior[row]
        near += doubt if squared[row] < reach * reach else 0.0
    # Less half a row, the background can vanish on clean data, where the fit is then least squares.
    near += 1.0 if job.loss == TRUNCATED else -0.5
    overall = (job.count - job.inlier_mass - 0.5) / ball_volume(max(largest, reach), dimension)
    job.background = max(max(near, 1e-30) / ball_volume(reach, dimension), overall)


@stage
def _advance(job: Job) -> bool:
    """One step of the model and then of the mixture. Returns whether the model moved."""
    before = np.empty(job.size)
    copy_into(before, floats_at(job.vector, job.size))
    moved = iterate(job)
    leverage, squared = floats_at(job.leverage, job.count), floats_at(job.squared, job.count)
    pulling, near = 0, (WINDOW * job.sigma) ** 2
    for row in range(len(leverage)):
        pulling += (leverage[row] > STRONG_LEVERAGE) & (squared[row] < near * (1 + leverage[row]))
    # Small leverages change little, unless the model moves far.
    if job.loss < GAUSS_MIXTURE or pulling or job.gain > job.free * job.sigma**2:
        find_leverages(job, address_of(before))
    keep_alive(before)
    _update_mixture(job)
    return moved


@scalar_stage
def start_mixture(job: Job, sigma: float) -> None:
    """Begin from `vector` with the rows that lie within a few `sigma` of it."""
    _set_sigma(job, sigma)
    job.noise, job.damping = job.sigma, 0.0
    job.loss, job.cutoff = TRUNCATED, (1.5 + math.sqrt(job.residual_size)) * job.sigma
    measure(job, job.vector, 0, job.count)
    _advance(job)


@scalar_stage
def refine_mixture(job: Job, loss: int, rounds: int, tolerance: float) -> None:
    """Expectation-maximisation, until `sigma` moves by less than `tolerance` and the model has come to rest."""
    job.loss = loss
    for _ in range(rounds):
        previous = job.sigma
        moved = _advance(job)
        resting = not moved or job.gain < 5 * tolerance * job.sigma * job.sigma
        if resting and abs(job.sigma / previous - 1) < tolerance:
            return


@stage(math=REORDERED)
def _fit_histogram(job: Job, counts: Floats, squares: Floats, reach: float, student: bool) -> float:
    """Fit the mixture to binned residuals, leave its scale in `noise`, and return its log-likelihood."""
    dimension, sigma, share = job.residual_size, job.sigma * (0.8 if student else 1.0), 0.0
    rows = likelihood = 0.0
    for index in range(BINS):
        rows += counts[index]
    share = min(job.inlier_mass / rows, 0.99)
    for _ in range(HISTOGRAM_ROUNDS):
        beyond = (dimension / 2) ** 1.2 * (1 + (reach / sigma) ** 2 / STUDENT_DOF) ** -1.5 if student else 0.0
        peak = share * peak_density(sigma, dimension, student) * ball_volume(reach, dimension) / max(1 - beyond, 0.5)
        mass = weight = spread = 0.0
        for index in range(BINS):
            density, damping = law(squares[index] / (sigma * sigma), dimension, student)
            inliers = counts[index] * peak * density / (peak * density + 1 - share)
            mass += inliers
            weight += inliers * damping
            spread += inliers * damping * squares[index]
        job.noise, flat = sigma, 1 - share
        sigma, share = max(math.sqrt(spread / (weight * dimension + 1e-9)), job.least_sigma), min(mass / rows, 1 - 1e-9)
    for index in range(BINS):
        density = law(squares[index] / (job.noise * job.noise), dimension, student)[0]
        likelihood += counts[index] * math.log(peak * density + flat)
    return likelihood


@scalar_stage
def _student_gain(job: Job) -> float:
    """How much likelier the residuals near the model are under Student's law. Leaves Gauss's scale in `noise`."""
    reach = min(_reach(job, largest_residual(job)), LAW_WINDOW * _reach(job, 0.0))
    counts, squares, factor = np.empty(BINS + 1), np.empty(BINS + 1), 1 / (reach * reach)
    fill(counts, 0.0)
    fill(squares, 0.0)
    for square in floats_at(job.squared, job.count):
        index = min(max(BINS + (bits_of(square * factor) >> 51) - (bits_of(1.0) >> 51), 0), BINS)
        counts[index] += 1
        squares[index] += square
    for index in range(BINS):
        squares[index] /= max(counts[index], 1.0)
    return _fit_histogram(job, counts, squares, reach, True) - _fit_histogram(job, counts, squares, reach, False)


@scalar_stage
def _try_exact(job: Job) -> None:
    """Whole numbers may be exact and not rounded: believe it if the background explains the near misses."""
    saved, mass = snapshot(job), job.inlier_mass
    strays = job.background * ball_volume(gaussian_reach(job.residual_size) * job.sigma, job.residual_size)
    job.least_sigma = job.rounding
    start_mixture(job, job.grid / 4)
    if job.inlier_mass > 0.5 * mass:
        refine_mixture(job, GAUSS_MIXTURE, EXACT_ROUNDS, SETTLE_TOLERANCE)
    if job.sigma > 1e-6 * job.grid + job.rounding or mass - job.inlier_mass > strays + 3 * math.sqrt(strays) + 0.5:
        restore(job, saved)


@stage
def _note_remote_rows(job: Job) -> None:
    squared, leverage = floats_at(job.squared, job.count), floats_at(job.leverage, job.count)
    least, near = REMOTE_LEVERAGE * job.free / (job.weight_total * job.residual_size), _reach(job, math.inf) ** 2
    remote = 0
    for row in range(len(squared)):
        remote += (leverage[row] > least) & (squared[row] < near * (1 + leverage[row]))
    job.has_remote_rows = remote > 0 or job.inlier_mass < FEW_INLIERS * job.count


@scalar_stage
def _readmit_remote_rows(job: Job) -> None:
    """A remote row that is out keeps the background up, and that keeps it out. Take all rows if none is surprising."""
    squared, leverage = floats_at(job.squared, job.count), floats_at(job.leverage, job.count)
    bound = (gaussian_reach(job.residual_size) * job.sigma) ** 2
    for row in range(job.count):
        if not squared[row] <= bound * (1 + leverage[row]):
            return
    saved, noise = snapshot(job), job.noise
    job.loss = LEAST_SQUARES
    _advance(job)
    refine_mixture(job, GAUSS_MIXTURE, SETTLE_ROUNDS, SETTLE_TOLERANCE)
    if not job.noise <= READMITTED_NOISE * noise + job.rounding:
        restore(job, saved)


@scalar_stage
def settle(job: Job) -> None:
    """Converge from `vector` and `sigma` under the law that suits the residuals."""
    job.least_sigma = job.grid
    start_mixture(job, WIDER_START * job.sigma)
    refine_mixture(job, GAUSS_MIXTURE, SETTLE_ROUNDS, SETTLE_TOLERANCE)
    if job.inlier_mass < job.count - 0.5:
        _readmit_remote_rows(job)
    _note_remote_rows(job)
    noise = job.noise
    if noise < job.grid:
        if job.grid > job.rounding:
            _try_exact(job)
    elif job.residual_size <= MOST_STUDENT_DIMENSION:
        if _student_gain(job) > STUDENT_GAIN:
            refine_mixture(job, STUDENT_MIXTURE, SETTLE_ROUNDS, SETTLE_TOLERANCE)
            # From a blurred start, Student's law may only have been the way down to a Gaussian core.
            if job.sigma < noise / 3:
                loss = STUDENT_MIXTURE if _student_gain(job) > 0 else GAUSS_MIXTURE
                refine_mixture(job, loss, SETTLE_ROUNDS, SETTLE_TOLERANCE)
        elif job.sigma < job.most_sigma:  # Otherwise the threshold is below the noise, and the histogram knows better.
            job.noise = noise


@scalar_stage
def mixture_boundary(job: Job) -> float:
    """The residual at which a row is as likely to be background as inlier, and at least the Gaussian reach."""
    dimension, student = job.residual_size, job.loss == STUDENT_MIXTURE
    odds = max(job.inlier_mass * peak_density(job.sigma, dimension, student) / least_background(job), 1.0)
    square = STUDENT_DOF * (odds ** (2 / (STUDENT_DOF + dimension)) - 1) if student else 2 * math.log(odds)
    return job.sigma * max(math.sqrt(square), gaussian_reach(dimension))


@routine
def least_background(job: Job) -> float:
    """The background, or what half a row would give: seeing no outliers does not prove that there are none."""
    return max(job.background, 0.5 / ball_volume(_reach(job, math.inf), job.residual_size))
