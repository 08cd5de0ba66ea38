"""Candidates for the joint search: drawn from a patch of neighbours, grown against the solution, or merged."""

import math

import numpy as np

from inlier.compiled import Floats, Indices, floats_at, integers_at, routine, singles_at, stage
from inlier.engine.job import FAR, Job
from inlier.engine.randomness import random_below, random_share
from inlier.engine.requests import copy_vector, measure, solve_sample
from inlier.engine.sampling import load_sample
from inlier.fitting.many.parts import (
    BACKGROUND,
    EXTENT,
    JOB,
    MEMBER,
    NEAR,
    OWN,
    PRICE,
    SIZE,
    SQUARED,
    UNREST,
    VARIANCE,
    exchange_rows,
    job_at,
    layer,
    log_likelihood,
    measure_part,
    narrow,
    pick_members,
    refit,
    update,
    vector_of,
    weigh_part,
)
from inlier.fitting.many.scene import Scene
from inlier.linalg.dense import fill, rank_of

TRIES = 24  # Samples in a patch.
GROWTH_STEPS, MERGE_STEPS = 6, 3
MOST_DRAWS = 200  # For one row of a sample, after which its chance is ignored.
PROBES = 32
THIN, STUBBY = 6.0, 2.8  # Radii of a structure, in noise scales.
CLEAR_FLANKS = 0.2


@routine(inline=True)
def _draw(job: Job, patch: Indices, chance: Floats, picks: Indices) -> None:
    """Complete a sample with distinct places in the patch, each drawn in proportion to its chance."""
    for index in range(1, len(picks)):
        draws, refused = 0, True
        while refused:
            picks[index], draws = random_below(job, len(patch)), draws + 1
            refused = draws < MOST_DRAWS and random_share(job) > chance[patch[picks[index]]]
            for earlier in range(index):
                refused |= picks[earlier] == picks[index]


@stage
def _best_in_patch(scene: Scene, part: Floats, count: int, centre: int, chance: Floats) -> float:
    """Of a few samples through the `centre` of the picked rows, keep the one with most rows close by.

    Returns the squared residual within which those lie.
    """
    job = job_at(int(part[JOB]))
    picks, patch = np.empty(job.sample_size, np.int64), integers_at(scene.picked, count)
    rank, best = min(count - 1, job.sample_size + count // 8), FAR
    squared, closer, picks[0] = floats_at(job.squared, count), np.empty(count + 1), centre
    narrow(scene, job, count)
    for _ in range(TRIES):
        _draw(job, patch, chance, picks)
        load_sample(job, picks)
        job.trials += 1
        for solution in range(solve_sample(job)):
            candidate, within = job.candidates + 8 * solution * job.size, 0
            measure(job, candidate, 0, count)
            for row in range(count):
                closer[within] = squared[row]
                within += squared[row] < best
            if within > rank:
                copy_vector(job, vector_of(part), candidate)
                for row in range(within):
                    if closer[row] < best and rank_of(closer[:within], row) >= rank:
                        best = closer[row]
    exchange_rows(scene, job, scene.count)
    return best


@stage
def sow(scene: Scene, part: Floats, centre: int, squared_radius: float, chance: Floats) -> bool:
    """Start a blank part from the patch of rows around `centre`, and say whether any sample gave a model."""
    job, member, picked = job_at(int(part[JOB])), layer(scene, part, MEMBER), integers_at(scene.picked, scene.count + 1)
    distances, count, place = singles_at(scene.distances, (scene.count, scene.count))[centre], 0, 0
    for row in range(scene.count):
        picked[count], place = row, count if row == centre else place
        count += (distances[row] <= squared_radius) & (chance[row] > 0)
    if count <= job.sample_size:
        return False
    bound = _best_in_patch(scene, part, count, place, chance) / job.unit**2
    if not bound < 1:
        return False
    measure_part(scene, part)
    part[VARIANCE], part[UNREST], squared = bound + scene.least_scale**2, math.inf, layer(scene, part, SQUARED)
    for index in range(count):
        member[picked[index]] = squared[picked[index]] <= 1.0001 * part[VARIANCE]
    return True


@stage
def compete(scene: Scene, part: Floats, density: Floats) -> float:
    """Let a candidate take members from the solution that has this `density`, and estimate what that gains."""
    member, near, own = layer(scene, part, MEMBER), layer(scene, part, NEAR), layer(scene, part, OWN)
    ratio = np.empty(scene.count)
    for row in range(len(member)):
        total = density[row] * max(1 - near[row], 0.0) + BACKGROUND + own[row]
        member[row], ratio[row] = own[row] / total, total / (density[row] + BACKGROUND)
    return log_likelihood(scene, ratio) - part[PRICE]


@stage
def is_thin(scene: Scene, part: Floats) -> bool:
    """Whether a part is much wider than it is thick or, if only somewhat, has next to nothing at its flanks.

    Without this, a slice of any blob would be a structure.
    """
    sample_size, count = job_at(int(part[JOB])).sample_size, pick_members(scene, part, 0.5)
    if count <= sample_size:
        return False
    picked, distances = integers_at(scene.picked, count), singles_at(scene.distances, (scene.count, scene.count))
    most, variance = max(1, count // max(sample_size * sample_size - 1, 3)), part[VARIANCE]
    squared, thin, stubby, core, flanks = layer(scene, part, SQUARED), 0, 0, 0, 0
    for probe in range(0, count, 1 + count // PROBES):
        around, within_thin, within_stubby = distances[picked[probe]], 0, 0
        for place in range(count):
            within_thin += around[picked[place]] <= THIN**2 * variance
            within_stubby += around[picked[place]] <= STUBBY**2 * variance
        thin += 1 if within_thin <= most else -1
        stubby += 1 if within_stubby <= most else -1
    if thin > 0 or stubby <= 0:
        return thin > 0
    for probe in range(0, count, 1 + count // PROBES):
        around = distances[picked[probe]]
        for row in range(scene.count):
            close = around[row] <= 64 * variance
            core += close & (squared[row] < 9 * variance)
            flanks += close & (squared[row] >= 9 * variance) & (squared[row] < 36 * variance)
    return flanks < CLEAR_FLANKS * core


@stage
def grow(scene: Scene, part: Floats, density: Floats) -> float:
    """Refit a candidate on its own against the solution, and estimate its gain: minus infinity if it is thick."""
    gain = -math.inf
    for _ in range(GROWTH_STEPS):
        if not update(scene, part):
            break
        gain = compete(scene, part, density)
    return gain if is_thin(scene, part) else -math.inf


@stage
def absorb_part(scene: Scene, part: Floats, other: Floats, density: Floats) -> float:
    """Give `part` the members of `other` too and refit it. Returns an estimate of what the merge gains."""
    member, extent, price = layer(scene, part, MEMBER), layer(scene, part, EXTENT), part[PRICE] + other[PRICE]
    other_member, other_extent = layer(scene, other, MEMBER), layer(scene, other, EXTENT)
    for row in range(len(member)):
        member[row] += other_member[row]
        extent[row] += other_extent[row]
    fill(layer(scene, part, SQUARED), 0.0)  # The first step is plain least squares, so that both halves pull.
    part[VARIANCE] = max(part[VARIANCE], other[VARIANCE] if other[SIZE] > part[SIZE] / 4 else 0.0)
    for _ in range(MERGE_STEPS):
        refit(scene, part)
    weigh_part(scene, part)
    own, ratio, part[UNREST] = layer(scene, part, OWN), np.empty(scene.count), math.inf
    for row in range(len(member)):
        ratio[row] = max(1 - member[row], 0.0) + own[row] / density[row] + 1e-12
    return log_likelihood(scene, ratio) + price - part[PRICE]
