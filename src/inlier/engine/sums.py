"""One pass over the rows, into sums that add across blocks, threads and machines."""

import math

import numpy as np

from inlier.compiled import REORDERED, Floats, Matrix, address_of, floats_at, keep_alive, scalar_stage, stage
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

DISTANT = 8.0  # In sigmas.


@stage(math=REORDERED)
def _add_gram(columns: Matrix, gram: Matrix) -> None:
    """Add the products of the rows of `columns` to the lower triangle of `gram`, in tiles of 3 by 3 to save loads."""
    last = len(gram) - 1
    for a in range(0, len(gram), 3):
        u, v, w = columns[a], columns[min(a + 1, last)], columns[min(a + 2, last)]
        for b in range(0, a + 1, 3):
            x, y, z = columns[b], columns[min(b + 1, last)], columns[min(b + 2, last)]
            ux = uy = uz = vx = vy = vz = wx = wy = wz = 0.0
            for row in range(len(u)):
                ux, uy, uz = ux + u[row] * x[row], uy + u[row] * y[row], uz + u[row] * z[row]
                vx, vy, vz = vx + v[row] * x[row], vy + v[row] * y[row], vz + v[row] * z[row]
                wx, wy, wz = wx + w[row] * x[row], wy + w[row] * y[row], wz + w[row] * z[row]
            tile = (ux, uy, uz, vx, vy, vz, wx, wy, wz)
            for down in range(min(3, len(gram) - a)):
                for across in range(min(3, a + down + 1 - b)):
                    gram[a + down, b + across] += tile[3 * down + across]


@stage
def _block_leverage(job: Job, slopes_address: int, root_weight: Floats, leverage: Floats) -> None:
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
def _add_sandwich(job: Job, first: int, kept: Floats, fading: Floats, copies: float) -> None:
    """Add so many copies of the block's share of the sandwich, from what `_add_normal` left in `products`."""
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
        fading[row] = math.sqrt(copies * fading[row] / weight[row]) if weight[row] > 1e-100 else 0.0
        kept[row] = math.sqrt(copies) / kept[row]
    scaled = floats_at(job.products, (free, count))
    for part in range(2):
        factor = kept if part else fading
        for a in range(free):
            source, target = gradients[a], scaled[a]
            for row in range(count):
                target[row] = source[row] * factor[row]
        _add_gram(scaled, sandwich_matrices(job)[part])


@scalar_stage
def clear_sums(job: Job) -> None:
    fill(floats_at(job.sums, sums_length(job.free)), 0.0)


@scalar_stage
def _block_slopes(job: Job, vector: int, first: int) -> int:
    """The address of the Jacobian of the block that starts at this row. Blocks must be asked for in order."""
    span = job.blocks_per_call * BLOCK
    if first % span == 0:
        ask(job, JACOBIANS, vector, job.rows + 8 * first * job.columns, job.jacobians, min(span, job.count - first))
    account(job, BLOCK * job.free * job.free // 8)
    return job.jacobians + 8 * (first % span) * job.residual_size * job.free


@scalar_stage
def find_leverages(job: Job, vector: int) -> None:
    """Set `leverage`. `vector` must be the model that `whitener` was made at, or weak directions blow up."""
    for first in range(0, job.count, BLOCK):
        count = min(BLOCK, job.count - first)
        root_weight, leverage = (
            floats_at(job.root_weight + 8 * first, count),
            floats_at(job.leverage + 8 * first, count),
        )
        _block_leverage(job, _block_slopes(job, vector, first), root_weight, leverage)


@stage
def _drop_distant(job: Job, first: int, count: int) -> None:
    """A remote row may be believed although the model is far from it. It has no part in the noise or the error bars."""
    squared, weight = floats_at(job.squared + 8 * first, count), floats_at(job.weight + 8 * first, count)
    posterior, bound = floats_at(job.posterior + 8 * first, count), job.residual_size * (DISTANT * job.sigma) ** 2
    for row in range(count):
        weight[row], posterior[row] = (weight[row], posterior[row]) if squared[row] < bound else (0.0, 0.0)


@scalar_stage
def accumulate(job: Job, sandwich: int) -> None:
    """Weigh the rows in focus by the loss and add them to `sums`. They must have been measured for `vector`.

    The covariance's sums are taken from one block in `sandwich`, or not at all if that is 0.
    """
    if sandwich and job.loss < GAUSS_MIXTURE:  # A mixture keeps the leverages up to date itself.
        find_leverages(job, job.vector)
    memory = np.empty(3 * BLOCK)
    for first in range(0, job.count, BLOCK):
        count, slopes = min(BLOCK, job.count - first), _block_slopes(job, job.vector, first)
        scratch = floats_at(address_of(memory), (3, count))
        weigh(job, first, floats_at(job.leverage + 8 * first, count), scratch[0], scratch[1])
        if sandwich and job.loss == GAUSS_MIXTURE:
            _drop_distant(job, first, count)
        _add_normal(job, first, slopes, scratch[2])
        if sandwich and first // BLOCK % sandwich == 0:
            _add_sandwich(job, first, scratch[0], scratch[1], min(sandwich * BLOCK, job.count - first) / count)
    keep_alive(memory)


@stage(math=REORDERED)
def weighted_cost(job: Job) -> float:
    squared, weight, total = floats_at(job.squared, job.count), floats_at(job.weight, job.count), 0.0
    for row in range(len(squared)):
        total += weight[row] * squared[row]
    return total
