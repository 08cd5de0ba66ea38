"""The test against chance: how many models this good would structureless data give?"""

import math

import numpy as np

from inlier.compiled import Flags, Floats, floats_at, routine, scalar_stage, stage
from inlier.engine.frame import widest
from inlier.engine.job import BLOCK, CHANCE, CLUMPS, FOUND, MATCHES, ON_A_LINE, REGRESSION, RUNGS, SHAPE, Job, blocked
from inlier.engine.ladder import (
    SAME_SITE,
    log_tests,
    raise_to_measured_chance,
    rung_height,
    tally,
    uniform_chance,
)
from inlier.engine.layout import count_neighbours, gather_points, mark_main_line, principal_axes
from inlier.engine.probability import ball_volume, log_binomial_tail, log_choose
from inlier.engine.randomness import scramble
from inlier.engine.working_set import find_firsts, focus
from inlier.linalg.dense import inner

MOST_LOG_FALSE_ALARMS = math.log(0.1)
OVERWHELMING = -60.0  # So far beyond chance that a closer look cannot change the verdict.
PREVIEW_ROWS = 2 * BLOCK
QUICK_CROSSINGS, FULL_CROSSINGS = 2, 96
FLANK_SHARE = 0.7  # Of the thickness at which the model would cover all the data.
CLUMPY_GROWTH = 0.42  # Per dimension. Doubling a radius doubles the neighbours on a curve, and adds none in a clump.
CLUMP_DEVIATIONS = 2.3
LARGEST_CLUMP = 0.4  # Of the inliers' half-length. At a larger radius any structure has few sites.
NEARBY_SIGMAS = 20.0
LINE_SIGMAS, LEAST_LINE_ROWS = 5.0, 8
WIDEST_LINE_OF_MATCHES = 0.1  # Of their spread: a broader strip is an object seen at a slant.
BLOB_THICKNESS, MOST_THICKNESS = 0.8, 0.42


@scalar_stage
def _occupied_cells(job: Job, counted: Flags, limit: float) -> int:
    """Rows within `limit`, with one counted per cell, on whichever side and offset of the grid has fewest."""
    rows, squared = blocked(job.rows, job.columns, job), floats_at(job.squared, job.count)
    members, count = np.empty(job.count + 1, np.int64), 0
    for row in range(job.count):
        members[count] = row
        count += counted[row] & (squared[row] < limit * limit)
    keys, firsts, fewest = np.empty(count, np.int64), np.empty(count, np.int64), count
    for grid in range(4):
        start, stop = (0, job.split) if grid < 2 else (job.split, job.coordinates)
        cells_per_length = 1 / (max(limit / job.unit, SAME_SITE) * widest(floats_at(job.extent, stop), start, stop))
        for column in range(start, stop):
            for index in range(count):
                place = rows[members[index] // BLOCK, column, members[index] % BLOCK] * cells_per_length
                cell = int(np.floor(min(max(place, -1e9), 1e9) + (grid & 1) / 2))
                keys[index] = scramble((keys[index] if column > start else 0) ^ cell)
        fewest = min(fewest, find_firsts(keys, firsts))
    return fewest


@scalar_stage
def _test_matches(job: Job, counted: Flags, floor: float, crossings: int) -> float:
    """Against matches paired at random."""
    chance, hopes, counts = np.empty(RUNGS), np.empty(RUNGS), np.zeros(RUNGS, np.int64)
    uniform_chance(job, floor, chance)
    raise_to_measured_chance(job, crossings, 0.0, chance)
    tally(floats_at(job.squared, job.count), rung_height(job, 0), counts)
    for rung in range(RUNGS):
        hopes[rung] = log_binomial_tail(counts[rung] - job.sample_size, job.count - job.sample_size, chance[rung])
    best = 0.0
    while best + log_tests(job) > OVERWHELMING:  # Counting cells is dear, so take the rungs in order of promise.
        rung = 0
        for other in range(RUNGS):
            rung = other if hopes[other] < hopes[rung] else rung
        if not hopes[rung] < best:
            break
        hopes[rung], cells = 0.0, _occupied_cells(job, counted, rung_height(job, rung))
        tries = max(job.total_credit, cells) - job.sample_size
        best = min(best, log_binomial_tail(cells - job.sample_size, tries, chance[rung]))
    return log_tests(job) + best


@routine
def _count_within(job: Job, counted: Flags, limit: float) -> int:
    squared, total = floats_at(job.squared, job.count), 0
    for row in range(len(squared)):
        total += counted[row] & (squared[row] < limit * limit)
    return total


@stage
def _test_flanks(job: Job, counted: Flags, sigma: float, half_length: float, cluster: float) -> float:
    """Against data that are smooth across the model: the band must be twice as dense as its surroundings."""
    dimension, best = job.residual_size, 0.0
    flank = min(
        half_length, job.unit * FLANK_SHARE * (2 / (job.density * ball_volume(1.0, dimension))) ** (1 / dimension)
    )
    tries = _count_within(job, counted, flank) / cluster - job.sample_size
    for sigmas in (1.0, 1.5, 2.0, 3.0):
        band = (sigmas + math.sqrt(dimension) - 1) * sigma
        hits = _count_within(job, counted, band) / cluster - job.sample_size
        best = min(best, log_binomial_tail(hits, tries, (2 * band / flank) ** float(dimension)))
    return log_tests(job) + best


@routine
def _test_thinness(job: Job, inliers: int, sigma: float, breadth: float) -> float:
    """Against a blob: a shape that holds nearly all rows needs only to be clearly thinner than it is broad."""
    thickness = max(job.noise, sigma / 2) / breadth
    if 4 * inliers < 3 * job.count or not thickness < MOST_THICKNESS:
        return math.inf
    dof = job.residual_size * inliers - job.free
    return math.log(10.0) + log_choose(job.count, inliers) + dof * math.log(job.span * thickness / BLOB_THICKNESS)


@routine
def _thickness_nearby(job: Job, sigma: float) -> float:
    """The root mean square error of all rows near the model, inliers or not."""
    squared, total, count = floats_at(job.squared, job.count), 0.0, 1e-9
    for square in squared:
        if square < (NEARBY_SIGMAS * sigma) ** 2:
            total, count = total + square, count + 1
    return math.sqrt(total / (count * job.residual_size))


@routine
def _is_clumpy(job: Job, inliers: int, neighbours: Floats, halvings: float, dimension: int) -> bool:
    """Whether at some radius, from the noise's down, the inliers are a few sites with nothing between them."""
    most_sites = inliers / (
        2 + 2 / dimension if 4 * inliers > 3 * job.count else 1.8
    )  # A few rows are a few sites in any case.
    for rung in range(1, min(int(halvings) + 2, RUNGS)):
        few_sites = inliers / neighbours[rung] < min((1 + min(dimension, 2)) * job.sample_size + 1, most_sites)
        close, further = inliers * (neighbours[rung] - 1) / 2, inliers * (neighbours[rung - 1] - neighbours[rung]) / 2
        expected = close * (
            1 if dimension == 1 else 3
        )  # The pairs that doubling the radius adds on a curve or surface.
        is_clear = expected - further > CLUMP_DEVIATIONS * math.sqrt(expected + further)
        if few_sites and is_clear and neighbours[rung - 1] < (1 + CLUMPY_GROWTH * min(dimension, 2)) * neighbours[rung]:
            return True
    return False


@scalar_stage
def _discount_line(job: Job, inliers: Flags, blur: float, counted: Flags) -> int:
    """Count only two of the inliers that lie along one straight line, if that holds most. Returns how many it holds.

    `blur` is the noise over the inliers' spread. Of a match, it is the source that must not lie on a line.
    """
    points = gather_points(job, inliers, 0, job.split if job.family == MATCHES else job.coordinates)
    count, squares = points.shape[1], 0.0
    for coordinate in range(len(points)):
        squares += inner(points[coordinate], points[coordinate])
    on_line = np.empty(count, np.bool_)
    width = min(max(LINE_SIGMAS * blur, 1e-7), WIDEST_LINE_OF_MATCHES if job.family == MATCHES else math.inf)
    held = mark_main_line(job, points, width * math.sqrt(squares / count), on_line)
    place = spared = 0
    for row in range(job.count if 2 * held > count else 0):
        if inliers[row]:
            spared += on_line[place]
            counted[row] = not on_line[place] or spared <= 2
            place += 1
    return held


@scalar_stage
def _test_structure(job: Job, inliers: Flags, counted: Flags, floor: float, crossings: int) -> int:
    """Set `log_false_alarms` for a shape or for matches, and return the verdict for the case that it is too high."""
    points, sigma = gather_points(job, inliers, job.split, job.coordinates), max(job.sigma, floor)
    count, deviations, neighbours = points.shape[1], np.empty(len(points)), np.empty(RUNGS)
    principal_axes(points, deviations)
    dimension = max(len(points) - job.residual_size, 1) if job.family == SHAPE else len(points)
    spread = math.sqrt(inner(deviations, deviations))
    half_length = spread * math.sqrt(3 / dimension)
    radius = max((2 + math.sqrt(job.residual_size)) * sigma, SAME_SITE * half_length)
    # A streak through clumps is thinner than they are, so look for them from the thickness of all rows nearby.
    thickness = sigma if job.family == MATCHES and job.residual_size > 1 else _thickness_nearby(job, sigma)
    widening = min(thickness / sigma, LARGEST_CLUMP * half_length / radius)
    doublings = max(int(np.rint(math.log2(widening + 1e-9))), 0)
    count_neighbours(points, radius * (2 << doublings), neighbours)
    halvings = doublings + math.log2(radius / (SAME_SITE * half_length))
    if not spread > 0 or _is_clumpy(job, count, neighbours, halvings, dimension if job.family == SHAPE else 1):
        return CLUMPS
    on_line = 0
    if job.needs_area and count >= (LEAST_LINE_ROWS if count < job.count else 2 * LEAST_LINE_ROWS):
        on_line = _discount_line(job, inliers, sigma / spread, counted)
        if count - on_line <= (count // 20 if job.family == SHAPE else 0) + 1:
            return ON_A_LINE
    if job.family == MATCHES:
        job.log_false_alarms = _test_matches(job, counted, floor, crossings)
    else:
        # Neighbours beyond those that an even spread would give are near copies, which count once.
        wide, near = neighbours[doublings], neighbours[doublings + 1]
        cluster = max(1.0, near - (wide - near) / (2.0**dimension - 1))
        thin = _test_thinness(job, count, sigma, deviations[dimension - 1])
        job.log_false_alarms = min(_test_flanks(job, counted, sigma, half_length, cluster), thin)
    return ON_A_LINE if 4 * on_line > 3 * count else CHANCE


@scalar_stage
def _assess(job: Job, crossings: int) -> None:
    """Set `verdict` and `log_false_alarms` from the rows in focus."""
    inliers, counted = np.empty(job.count, np.bool_), np.empty(job.count, np.bool_)
    posterior, count = floats_at(job.posterior, job.count), 0
    for row in range(job.count):
        inliers[row], counted[row] = posterior[row] > 0.5, True
        count += inliers[row]
    job.verdict, job.log_false_alarms = CHANCE, log_tests(job)
    if job.residual_size * count <= job.free:
        return
    floor = job.rounding if count == job.count else job.grid  # A part of a grid is exact for no reason.
    if job.family == REGRESSION:
        job.log_false_alarms = _test_flanks(job, counted, max(job.sigma, floor), math.inf, 1.0)
    else:
        job.verdict = _test_structure(job, inliers, counted, floor, crossings)
    if job.log_false_alarms <= MOST_LOG_FALSE_ALARMS:
        job.verdict = FOUND


@scalar_stage
def judge(job: Job) -> None:
    """Test the settled model. For most fits a small part of the rows is proof enough."""
    focus(job, PREVIEW_ROWS)
    _assess(job, QUICK_CROSSINGS)
    focus(job, job.held)
    if job.log_false_alarms > OVERWHELMING:
        _assess(job, FULL_CROSSINGS)
