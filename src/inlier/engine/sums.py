"""One pass over the rows, into sums that add across blocks, threads and machines."""

import math

import numpy as np

from inlier.compiled import REORDERED, Floats, Matrix, floats_at, stage
from inlier.engine.geometry import JACOBIANS
from inlier.engine.job import (
    BLOCK,
    GAUSS_MIXTURE,
    INLIER_MASS,
    INLIER_SQUARES,
    SCALAR_SUMS,
    WEIGHT_TOTAL,
    Job,
    account,
    blocked,
    normal_matrix,
    sandwich_matrices,
    sums_length,
)
from inlier.engine.losses import weigh
from inlier.engine.requests import ask
from inlier.linalg.dense import fill


@stage(math=REORDERED)
def _add_gram(columns: Matrix, gram: Matrix) -> None:
    """Add the products of the rows of `columns` to the lower triangle of `gram`, three at a time to save loads."""
    for a in range(len(gram)):
        for b in range(0, a + 1, 3):
            own, first, second, third = columns[a], columns[b], columns[min(b + 1, a)], columns[min(b + 2, a)]
            with_first = with_second = with_third = 0.0
            for row in range(len(own)):
                with_first += own[row] * first[row]
                with_second += own[row] * second[row]
                with_third += own[row] * third[row]
            gram[a, b] += with_first
            if b + 1 <= a:
                gram[a, b + 1] += with_second
            if b + 2 <= a:
                gram[a, b + 2] += with_third


@stage
def _find_leverage(job: Job, slopes_address: int, root_weight: Floats, leverage: Floats) -> None:
    """The variance of the model at each row, in units of the row's own, averaged over the error's components."""
    count, whitener = len(leverage), floats_at(job.whitener, (job.free, job.free))
    slopes, partial = floats_at(slopes_address, (job.residual_size, job.free, BLOCK)), floats_at(job.products, count)
    fill(leverage, 0.0)
    for component in range(job.residual_size):
        for a in range(job.free):
            for b in range(0, a + 1, 3):
                first, second, third = slopes[component, b], slopes[component, min(b + 1, a)], slopes[component, a]
                u, v, w = whitener[a, b], whitener[a, b + 1] if b + 1 <= a else 0.0, 0.0
                if b + 2 <= a:
                    third, w = slopes[component, b + 2], whitener[a, b + 2]
                if b + 2 < a:
                    for row in range(count):
                        partial[row] = (partial[row] if b else 0.0) + u * first[row] + v * second[row] + w * third[row]
                else:
                    for row in range(count):
                        whitened = (partial[row] if b else 0.0) + u * first[row] + v * second[row] + w * third[row]
                        leverage[row] += whitened * whitened
    share = 1 / job.residual_size
    for row in range(count):
        leverage[row] *= root_weight[row] * root_weight[row] * share


@stage(math=REORDERED)
def _add_normal(job: Job, first: int, slopes_address: int, roots: Floats) -> None:
    """Leave the block's weighted Jacobian and errors in `products`, and add their Gram matrix and the scalars."""
    count, sums = len(roots), floats_at(job.sums, SCALAR_SUMS)
    weight, root_weight = floats_at(job.weight + 8 * first, count), floats_at(job.root_weight + 8 * first, count)
    squared, posterior = floats_at(job.squared + 8 * first, count), floats_at(job.posterior + 8 * first, count)
    mass = squares = total = 0.0
    for row in range(count):
        roots[row] = math.sqrt(weight[row]) * root_weight[row]
        mass += posterior[row]
        squares += posterior[row] * squared[row]
        total += weight[row]
    sums[INLIER_MASS] += mass
    sums[INLIER_SQUARES] += squares
    sums[WEIGHT_TOTAL] += total
    slopes = floats_at(slopes_address, (job.residual_size, job.free, BLOCK))
    errors = blocked(job.errors, job.residual_size, job)[first // BLOCK]
    products = floats_at(job.products, (job.free + 1, job.residual_size, count))
    for component in range(job.residual_size):
        for a in range(job.free + 1):
            source, target = slopes[component, a] if a < job.free else errors[component], products[a, component]
            for row in range(count):
                value = source[row] * roots[row]
                target[row] = value if roots[row] > 0 else 0.0  # An outlier's slopes may be NaN.
    _add_gram(floats_at(job.products, (job.free + 1, job.residual_size * count)), normal_matrix(job))


@stage
def _add_sandwich(job: Job, first: int, kept: Floats, fading: Floats) -> None:
    """Add the block's share of the sandwich covariance, from what `_add_normal` left in `products`."""
    count, free = len(kept), job.free
    products = floats_at(job.products, (free + 1, job.residual_size, count))
    gradients = floats_at(job.products + 8 * BLOCK * job.residual_size * (free + 1), (free, count))
    weight = floats_at(job.weight + 8 * first, count)
    for a in range(free):
        gradient = gradients[a]
        for component in range(job.residual_size):
            slope, error = products[a, component], products[free, component]
            for row in range(count):
                gradient[row] = (gradient[row] if component else 0.0) + slope[row] * error[row]
    for row in range(count):
        fading[row] = math.sqrt(fading[row] / weight[row]) if weight[row] > 1e-100 else 0.0
        kept[row] = 1 / kept[row]
    scaled = floats_at(job.products, (free, count))
    for part in range(2):
        factor = kept if part else fading
        for a in range(free):
            source, target = gradients[a], scaled[a]
            for row in range(count):
                target[row] = source[row] * factor[row]
        _add_gram(scaled, sandwich_matrices(job)[part])


@stage
def clear_sums(job: Job) -> None:
    fill(floats_at(job.sums, sums_length(job.free)), 0.0)


@stage
def accumulate(job: Job, sandwich: bool) -> None:
    """Weigh the rows in focus by the loss and add them to `sums`. They must have been measured for `vector`."""
    scratch, span = np.empty(4 * BLOCK), job.blocks_per_call * BLOCK
    for first in range(0, job.count, BLOCK):
        count = min(BLOCK, job.count - first)
        if first % span == 0:
            rows = job.rows + 8 * first * job.columns
            ask(job, JACOBIANS, job.vector, rows, job.jacobians, min(span, job.count - first))
        account(job, count * job.free * job.free // 8)
        slopes = job.jacobians + 8 * (first % span) * job.residual_size * job.free
        leverage, kept, fading = scratch[:count], scratch[BLOCK:][:count], scratch[2 * BLOCK :][:count]
        if sandwich or job.loss >= GAUSS_MIXTURE:
            _find_leverage(job, slopes, floats_at(job.root_weight + 8 * first, count), leverage)
        else:
            fill(leverage, 0.0)
        weigh(job, first, leverage, kept, fading)
        _add_normal(job, first, slopes, scratch[3 * BLOCK :][:count])
        if sandwich:
            _add_sandwich(job, first, kept, fading)
