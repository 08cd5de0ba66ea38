"""Scoring a model on a ladder of thresholds, each half the one before, against what chance would put there."""

import math

import numpy as np

from inlier.compiled import (
    REORDERED,
    Floats,
    Indices,
    address_of,
    bits_of,
    floats_at,
    keep_alive,
    routine,
    scalar_stage,
    shift_right,
    stage,
)
from inlier.engine.frame import widest
from inlier.engine.geometry import ERRORS
from inlier.engine.job import BLOCK, MATCHES, RUNGS, Job
from inlier.engine.probability import ball_volume, divergence, log_choose
from inlier.engine.randomness import random_below
from inlier.engine.requests import ask
from inlier.linalg.dense import fill

TOP_RUNG = 0.25  # In extents.
SAME_SITE = 0.01  # Points closer than this share of the extent are one site.
TRUSTED_HITS = 5
STRAY_RATE = 0.015
_RUNGS_PER_WORD = 7
_ONE_PER_BYTE = 0x01010101010101


@routine(inline=True)
def rung_height(job: Job, rung: int) -> float:
    return TOP_RUNG * job.unit / (1 << rung)


@routine
def log_tests(job: Job) -> float:
    """The log of how many models a full search would try on the rows in focus."""
    return log_choose(max(job.total_credit, job.sample_size), job.sample_size) + math.log(job.solutions * RUNGS)


@stage
def tally(squared: Floats, top: float, counts: Indices) -> None:
    """Add the rows under each rung to `counts`. The exponent of a square names its rung, and a byte counts it."""
    factor = 1 / (top * top)
    for first in range(0, len(squared), BLOCK):
        block, coarse, fine = squared[first : first + BLOCK], 0, 0
        for row in range(len(block)):
            rungs = (1024 - shift_right(bits_of(block[row] * factor), 52)) >> 1
            coarse += shift_right(_ONE_PER_BYTE, 8 * min(max(_RUNGS_PER_WORD - rungs, 0), _RUNGS_PER_WORD))
            fine += shift_right(_ONE_PER_BYTE, 8 * min(max(RUNGS - rungs, 0), _RUNGS_PER_WORD))
        for rung in range(_RUNGS_PER_WORD):
            counts[rung] += (coarse >> (8 * rung)) & 255
            counts[_RUNGS_PER_WORD + rung] += (fine >> (8 * rung)) & 255


@stage(math=REORDERED)
def credit_within(job: Job, limit: float, tapered: bool) -> float:
    """The credit of the rows within `limit`. Tapered, a row counts less the nearer it is to the limit (MSAC)."""
    squared, credit = floats_at(job.squared, job.count), floats_at(job.credit, job.count)
    bound, total = limit * limit, 0.0
    slope = 1 / bound if tapered else 0.0
    for row in range(len(squared)):
        worth = credit[row] * (1 - slope * squared[row])
        total += worth if squared[row] <= bound else 0.0
    return total


@scalar_stage
def uniform_chance(job: Job, floor: float, chance: Floats) -> None:
    """The chance that a structureless row lies under each rung. It is 1 on rungs below `floor`."""
    for rung in range(RUNGS):
        height = rung_height(job, rung)
        usable = height >= floor or rung == 0
        chance[rung] = min(job.density * ball_volume(height / job.unit, job.residual_size), 1.0) if usable else 1.0


@scalar_stage
def _cross_pairs(job: Job, crossed: Floats) -> int:
    """Fill a block with matches whose two ends come from different rows, and count them."""
    rows, extent = floats_at(job.rows, job.capacity * job.columns), floats_at(job.extent, job.columns)
    near_source, near_target = SAME_SITE * widest(extent, 0, job.split), SAME_SITE * job.unit
    source, target, kept = random_below(job, job.count), random_below(job, job.count), 0
    for _ in range(min(BLOCK, job.count)):
        # The rows are shuffled, so stepping through them is as good as drawing.
        source, target = source + 1 if source + 1 < job.count else 0, target + 1 if target + 1 < job.count else 0
        first = (source & -BLOCK) * job.columns + (source & (BLOCK - 1))
        second = (target & -BLOCK) * job.columns + (target & (BLOCK - 1))
        source_gap = target_gap = 0.0
        for column in range(job.columns):
            own, other = rows[first + column * BLOCK], rows[second + column * BLOCK]
            crossed[column * BLOCK + kept] = own if column < job.split else other
            if column < job.split:
                source_gap = max(source_gap, abs(own - other))
            elif column < job.coordinates:
                target_gap = max(target_gap, abs(own - other))
        kept += (source_gap > near_source) & (target_gap > near_target)  # Otherwise the pair may be a true match.
    return kept


@stage
def raise_to_measured_chance(job: Job, rounds: int, caution: float, chance: Floats) -> None:
    """Matches are not uniform: see how often the model accepts them when they are paired at random.

    Each count is first lowered by `caution` deviations, so that its noise does not rank the models.
    """
    if job.family != MATCHES:
        return
    crossed, errors = np.empty(job.columns * BLOCK), np.empty(job.residual_size * BLOCK)
    squared, hits, pairs = np.empty(BLOCK), np.zeros(RUNGS, np.int64), 0
    for _ in range(rounds):
        count = _cross_pairs(job, crossed)
        ask(job, ERRORS, job.vector, address_of(crossed), address_of(errors), count)
        fill(squared, 0.0)
        for component in range(job.residual_size):
            error = errors[component * BLOCK :]
            for row in range(count):
                squared[row] += error[row] * error[row]
        tally(squared[:count], rung_height(job, 0), hits)
        pairs += count
    keep_alive(crossed)
    excess = 1.0
    for rung in range(RUNGS):
        if hits[rung] >= max(
            TRUSTED_HITS, caution * STRAY_RATE * pairs * (rung_height(job, rung) < SAME_SITE * job.unit)
        ):  # Below that, the largest excess seen so far carries down.
            excess = max(excess, (hits[rung] - caution * math.sqrt(hits[rung])) / pairs / chance[rung])
        chance[rung] = min(chance[rung] * excess, 1.0)


@scalar_stage
def ladder_score(job: Job, chance: Floats) -> tuple[float, int]:
    """How surprising the current residuals are on their best rung, in nats, and that rung."""
    tries, best, best_rung = max(job.total_credit - job.sample_size, 1.0), 0.0, 0
    for rung in range(RUNGS):
        if chance[rung] < 1:
            share = min((credit_within(job, rung_height(job, rung), False) - job.sample_size) / tries, 1.0)
            if share <= 0:
                break
            score = tries * divergence(share, chance[rung]) if share > chance[rung] else 0.0
            if score > best:
                best, best_rung = score, rung
    return best, best_rung


@scalar_stage
def finer_gain(job: Job, chance: Floats, rung: int) -> float:
    """The nats to add to a rung's score for rows that crowd the finer rungs: a sharp fit beats a blurred one."""
    gain, outer = 0.0, credit_within(job, rung_height(job, rung), False) - job.sample_size
    for finer in range(rung + 1, RUNGS):
        inner = credit_within(job, rung_height(job, finer), False) - job.sample_size  # So many fit for free.
        odds = chance[finer] / chance[finer - 1]
        if inner <= 0 or not odds < inner / outer:
            break
        gain, outer = gain + outer * divergence(inner / outer, odds), inner
    return gain


@scalar_stage
def share_for_score(job: Job, score: float, chance: float) -> float:
    """The least share of rows under a rung that reaches `score`; above 1 where none does."""
    target = score / max(job.total_credit - job.sample_size, 1.0)
    if not -math.log(chance) > target:
        return 2.0
    # Newton's method, from above, where it cannot overshoot. Pinsker's inequality gives the start.
    share = min(chance + math.sqrt(target / 2) + 1e-9, 1 - 1e-9)
    for _ in range(3):
        hit, miss = math.log(share / chance), math.log((1 - share) / (1 - chance))
        share = min((target - miss) / (hit - miss), 1 - 1e-9)
    return share
