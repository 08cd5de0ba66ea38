"""The structures of a joint search, and the step that refits and relabels them together.

A *part* is one flat array, so that NumPy can copy, drop and stack parts as the rows of a matrix. It is cut into
equal layers: a head of numbers that ends in the model's vector, then arrays with an entry for each row. Densities
are relative to the plain kernel estimate of all rows.
"""

import math

import numpy as np

from inlier.compiled import (
    REORDERED,
    Floats,
    Matrix,
    address_of,
    floats_at,
    integers_at,
    routine,
    singles_at,
    stage,
)
from inlier.engine.job import BLOCK, GIVEN_WEIGHTS, Job, job_at
from inlier.engine.losses import STUDENT_DOF, law, peak_density
from inlier.engine.optimiser import iterate
from inlier.engine.probability import half_power
from inlier.engine.requests import copy_vector, measure
from inlier.fitting.many.scene import Scene
from inlier.linalg.dense import fill

# The head. JOB is an address; UNREST says how much the last refit changed, and so whether another is due.
JOB, VARIANCE, PRICE, SIZE, UNREST, VECTOR = range(6)
# The layers: membership; squared residual; the members' share of the neighbourhood; the same as a density along
# the structure; the structure's density; the membership that was smoothed.
HEAD, MEMBER, SQUARED, NEAR, EXTENT, OWN, BASIS, LAYERS = range(8)

BACKGROUND = 0.02  # Outlier density that is always there.
MOST_SCALE = 0.3  # Of the noise, in kernel widths.
LEAST_MEMBERSHIP = 0.003  # Rows below it neither pull the model nor lend it their place.
SLACK = 0.03  # A membership is smoothed anew only once it has changed by this share.
RESTING = 0.02  # A part whose members and scale change by less than this share is not refitted.
COMPLEXITY = 0.05  # Nats that each member pays for each parameter more than the simplest model has.
MOST_SQUARE = 1e20  # Over the least variance, it still fits a float32.


@routine(inline=True, allocates=True)
def layer(scene: Scene, part: Floats, index: int) -> Floats:
    return floats_at(address_of(part) + 8 * index * scene.stride, scene.count)


@routine(inline=True)
def vector_of(part: Floats) -> int:
    return address_of(part) + 8 * VECTOR


@stage
def pick_members(scene: Scene, part: Floats, least: float) -> int:
    """Write the rows with a membership above `least` into `picked`, and count them."""
    member, picked, count = layer(scene, part, MEMBER), integers_at(scene.picked, scene.count + 1), 0
    for row in range(len(member)):
        picked[count] = row
        count += member[row] > least
    return count


@stage
def exchange_rows(scene: Scene, job: Job, count: int) -> None:
    """Swap the job's rows with the scene's packed ones, and let passes cover `count` of them."""
    job.rows, scene.packed_rows = scene.packed_rows, job.rows
    job.root_weight, scene.packed_weights = scene.packed_weights, job.root_weight
    job.count = count


@stage
def narrow(scene: Scene, job: Job, count: int) -> None:
    """Let the job see only the first `count` of the `picked` rows, until `exchange_rows` gives all back."""
    picked, words = integers_at(scene.picked, count), job.capacity * job.columns
    rows, packed = floats_at(job.rows, words), floats_at(scene.packed_rows, words)
    root_weight, packed_weights = floats_at(job.root_weight, scene.count), floats_at(scene.packed_weights, count)
    for place in range(count):
        source = (picked[place] & -BLOCK) * job.columns + (picked[place] & (BLOCK - 1))
        target = (place & -BLOCK) * job.columns + (place & (BLOCK - 1))
        for column in range(job.columns):
            packed[np.uint64(target + column * BLOCK)] = rows[np.uint64(source + column * BLOCK)]
        packed_weights[place] = root_weight[picked[place]]
    exchange_rows(scene, job, count)


@stage
def measure_part(scene: Scene, part: Floats) -> None:
    job = job_at(int(part[JOB]))
    measure(job, vector_of(part), 0, scene.count)
    given, squared, factor = floats_at(job.squared, scene.count), layer(scene, part, SQUARED), 1 / job.unit**2
    for row in range(len(squared)):
        squared[row] = min(given[row] * factor, MOST_SQUARE)


@stage(math=REORDERED)
def _rescale(scene: Scene, part: Floats) -> None:
    """Set the part's size, its Student scale and its price in nats."""
    job, member, squared = job_at(int(part[JOB])), layer(scene, part, MEMBER), layer(scene, part, SQUARED)
    credit, log_widths = floats_at(scene.credit, scene.count), floats_at(scene.log_width, scene.count)
    size, log_width, variance = 1e-9, 0.0, part[VARIANCE]
    for row in range(len(member)):
        size += member[row] * credit[row]
        log_width += member[row] * credit[row] * log_widths[row]
    log_width /= size
    most = min(MOST_SCALE * math.exp(log_width), scene.most_scale)
    for _ in range(2):
        spread = 0.0
        for row in range(len(member)):
            spread += member[row] * credit[row] * squared[row] / (STUDENT_DOF * variance + squared[row])
        variance *= spread * (STUDENT_DOF + job.residual_size) / max(job.residual_size * size - job.free, 1.0)
        variance = max(min(variance, most * most), scene.least_scale**2)
    part[UNREST] += abs(variance / part[VARIANCE] - 1)
    part[SIZE], part[VARIANCE] = size, variance
    part[PRICE] = job.free * (log_width - math.log(variance) / 2) + (1 + job.free / 4) * math.log(scene.count)
    part[PRICE] += COMPLEXITY * (job.free - scene.least_free) * size


@stage
def refit(scene: Scene, part: Floats) -> None:
    """Take one step of the optimiser on the members, weighted as Student's law has it."""
    job, member, squared = job_at(int(part[JOB])), layer(scene, part, MEMBER), layer(scene, part, SQUARED)
    count, part[UNREST] = pick_members(scene, part, LEAST_MEMBERSHIP), 0.0
    if count >= job.sample_size:
        picked, weight = integers_at(scene.picked, count), floats_at(job.weight, count)
        credit, precision = floats_at(scene.credit, scene.count), 1 / (STUDENT_DOF * part[VARIANCE])
        for place in range(count):
            row = picked[place]
            weight[place] = member[row] * credit[row] / (1 + squared[row] * precision)
        narrow(scene, job, count)
        copy_vector(job, job.vector, vector_of(part))
        job.loss, job.damping = GIVEN_WEIGHTS, 0.0
        measure(job, job.vector, 0, count)
        if iterate(job):
            copy_vector(job, vector_of(part), job.vector)
            part[UNREST] = job.gain / (job.cost + job.weight_total * part[VARIANCE] * job.unit**2)
        exchange_rows(scene, job, scene.count)
    measure_part(scene, part)
    _rescale(scene, part)


@stage
def spread(scene: Scene, part: Floats) -> None:
    """Smooth into NEAR and EXTENT what the membership has changed by. Four rows at a time save loads and stores."""
    count, dimension, moved = scene.count, job_at(int(part[JOB])).residual_size, 0
    member, basis, width = layer(scene, part, MEMBER), layer(scene, part, BASIS), floats_at(scene.width, count)
    picked, kernel = integers_at(scene.picked, count + 4), singles_at(scene.kernel, (count, count))
    for row in range(count):
        picked[moved] = row
        moved += abs(member[row] - basis[row]) > LEAST_MEMBERSHIP + SLACK * min(member[row], basis[row])
    lent = np.empty((2, moved + 3), np.float32)
    for place in range(moved):
        row = picked[place]
        target = member[row] if member[row] > LEAST_MEMBERSHIP else 0.0
        lent[0, place], basis[row] = target - basis[row], target
        # This turns a kernel that integrates to 1 over space into one that does so along the structure.
        lent[1, place] = lent[0, place] * half_power(2 * math.pi * width[row] * width[row], dimension)
    for place in range(moved, moved + 3):
        picked[place], lent[0, place], lent[1, place] = 0, 0.0, 0.0
    near, extent = singles_at(scene.sums, count), singles_at(scene.sums + 4 * count, count)
    for row in range(count):
        near[row] = extent[row] = 0.0
    for place in range(0, moved, 4):
        rows, share, along = picked[place:], lent[0, place:], lent[1, place:]
        a, b, c, d = kernel[rows[0]], kernel[rows[1]], kernel[rows[2]], kernel[rows[3]]
        s, t, u, v, w, x, y, z = share[0], share[1], share[2], share[3], along[0], along[1], along[2], along[3]
        for row in range(count):
            first, second, third, fourth = a[row], b[row], c[row], d[row]
            near[row] = near[row] + s * first + t * second + u * third + v * fourth
            extent[row] = extent[row] + w * first + x * second + y * third + z * fourth
    total_near, total_extent = layer(scene, part, NEAR), layer(scene, part, EXTENT)
    for row in range(count):
        total_near[row] = max(total_near[row] + near[row], 0.0)
        total_extent[row] = max(total_extent[row] + extent[row], 0.0)


@stage
def weigh_part(scene: Scene, part: Floats) -> None:
    """Set OWN: the density of the residual times that of the place."""
    job, own, precision = job_at(int(part[JOB])), layer(scene, part, OWN), 1 / part[VARIANCE]
    squared, extent, dimension = layer(scene, part, SQUARED), layer(scene, part, EXTENT), job.residual_size
    peak, root_weight = peak_density(math.sqrt(part[VARIANCE]), dimension, True), floats_at(job.root_weight, len(own))
    for row in range(len(own)):
        own[row] = peak * law(squared[row] * precision, dimension, True)[0] * extent[row]
    for row in range(len(own) if job.table_root_weights else 0):
        own[row] *= half_power(root_weight[row], 2 * dimension)


@stage(math=REORDERED)
def update(scene: Scene, part: Floats) -> bool:
    """Bring the model and the densities into line with the membership, unless they nearly are. Says if it did."""
    member, basis, change = layer(scene, part, MEMBER), layer(scene, part, BASIS), 0.0
    for row in range(len(member)):
        change += max(abs(member[row] - basis[row]) - LEAST_MEMBERSHIP - SLACK * basis[row], 0.0)
    if change < RESTING * min(part[SIZE], 50.0) and part[UNREST] < RESTING:
        return False
    refit(scene, part)
    spread(scene, part)
    weigh_part(scene, part)
    return True


@stage
def log_likelihood(scene: Scene, density: Floats) -> float:
    """Rows with full credit share a logarithm, which is the dear part."""
    credit, total, product = floats_at(scene.credit, scene.count), 0.0, 1.0
    for row in range(len(density)):
        if credit[row] == 1:
            product *= density[row]
        else:
            total += credit[row] * math.log(density[row])
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@stage
def settle(scene: Scene, parts: Matrix, steps: int, density: Floats) -> float:
    """Refit and relabel all parts in turn. Writes the density of each row, and returns the penalised likelihood."""
    for step in range(steps):
        changed = step == 0
        for index in range(len(parts)):
            changed |= update(scene, parts[index])
        if not changed:
            break
        fill(density, 1.0)
        for index in range(len(parts)):
            near = layer(scene, parts[index], NEAR)
            for row in range(len(density)):
                density[row] -= near[row]
        for row in range(len(density)):
            density[row] = max(density[row], 0.0) + BACKGROUND
        for index in range(len(parts)):
            own = layer(scene, parts[index], OWN)
            for row in range(len(density)):
                density[row] += own[row]
        for index in range(len(parts)):
            own, member = layer(scene, parts[index], OWN), layer(scene, parts[index], MEMBER)
            for row in range(len(density)):
                member[row] = own[row] / density[row]
    score = log_likelihood(scene, density)
    for index in range(len(parts)):
        score -= parts[index, PRICE]
    return score
