"""The one consensus loop: draw, drop hopeless candidates early, polish the leaders, and stop when sure."""

import math

import numpy as np

from inlier.compiled import Floats, Indices, address_of, floats_at, keep_alive, routine, scalar_stage, stage
from inlier.engine.job import BLOCK, GAUSS_MIXTURE, MATCHES, RUNGS, Job
from inlier.engine.ladder import (
    credit_within,
    finer_gain,
    ladder_score,
    log_tests,
    raise_to_measured_chance,
    rung_height,
    share_for_score,
    tally,
    uniform_chance,
)
from inlier.engine.mixture import refine_mixture, start_mixture
from inlier.engine.probability import log_choose, samples_needed
from inlier.engine.randomness import random_below
from inlier.engine.requests import copy_vector, measure
from inlier.engine.sampling import propose_within
from inlier.engine.working_set import focus
from inlier.linalg.dense import copy_into

FIRST_LOOK = 64  # Rows scored before the first chance to drop a candidate. Each later look doubles them.
LOOKS = 8
DROP_DEVIATIONS = 2.33  # A look drops 1 % of the candidates that would just have reached the bar.
POLISH_SHARE = 0.8  # Of the best raw score: what a candidate needs to be polished.
SAME_MERIT = 0.01
BAR_STEP = 1.2  # A smaller rise is not worth a new table.
POLISH_ROUNDS, POLISH_TOLERANCE = 6, 0.05
POLISH_INLIERS = 24  # Per parameter: more would not change which model wins.
LEAST_BATCH, MOST_BATCH = 16, 1024  # Samples between two polishes.
LEAST_TRIALS, LEAST_TRIALS_WITH_THRESHOLD = 96, 32
SPECIFIC_CHANCE = 0.01  # A rung that chance fills more than this says little about the share of inliers.
CROSSING_ROUNDS, CROSSING_CAUTION = 4, 2.0


@scalar_stage
def _raise_bar(job: Job, score: float, bar: Indices) -> None:
    """Tabulate, for each look and rung, the fewest rows with which a candidate may still reach `score`."""
    if job.count <= FIRST_LOOK:
        return
    chance, score = floats_at(job.chance, RUNGS), score if job.threshold else max(score, log_tests(job) / 2)
    # Blind draws have hardly had a chance to hit a share below this, so looking for one only costs time.
    findable = 0.0 if job.ranked else 0.5 * (0.05 / (job.trials + 256)) ** (1 / job.clean_size)
    for rung in range(RUNGS):
        if job.threshold:
            share = score / job.count if rung == 0 else 2.0
        else:
            share = share_for_score(job, score, chance[rung]) * job.total_credit / job.count
        for look in range(LOOKS):
            # The square root of a Poisson count has a deviation of one half.
            root = math.sqrt(max(share, findable) * (FIRST_LOOK << look)) - DROP_DEVIATIONS / 2
            bar[look * RUNGS + rung] = job.count if share > 1 else int(root * root) if root > 0 else 0


@stage
def _survives(job: Job, vector: int, bar: Indices, counts: Indices) -> bool:
    """Measure a candidate on ever more rows, and give up once it is behind on every rung."""
    top, done, within = job.threshold if job.threshold else rung_height(job, 0), 0, 0
    for rung in range(RUNGS):
        counts[rung] = 0
    for look in range(LOOKS):
        stop = FIRST_LOOK << look
        if stop >= job.count:
            break
        measure(job, vector, done, stop)
        squared, done, ahead = floats_at(job.squared + 8 * done, stop - done), stop, False
        if job.threshold:
            for row in range(len(squared)):
                within += squared[row] <= top * top
            ahead = within >= bar[look * RUNGS]
        else:
            tally(squared, top, counts)
            for rung in range(RUNGS):
                ahead |= counts[rung] >= bar[look * RUNGS + rung]
        if not ahead:
            return False
    if done == FIRST_LOOK:
        done = 0  # `measure` cannot cross into the next block from the middle of one.
    measure(job, vector, done, job.count)
    return True


@routine
def _score(job: Job, chance: Floats) -> tuple[float, int]:
    if job.threshold:
        return credit_within(job, job.threshold, not job.textbook), 0
    return ladder_score(job, chance)


@scalar_stage
def _polish(job: Job, leader: int, rung: int, chance: Floats) -> tuple[float, int]:
    """Refine a raw candidate into `vector` and `sigma`, and score the result against the `chance` that it has."""
    copy_vector(job, job.vector, leader)
    copy_into(chance, floats_at(job.chance, RUNGS))
    if job.textbook:
        measure(job, job.vector, 0, job.count)
        return _score(job, chance)
    # Start one rung finer half the time, since a coarse start blurs a sharp structure into its neighbour.
    rung = min(rung + random_below(job, 2), RUNGS - 1)
    limit, count = job.threshold if job.threshold else rung_height(job, rung), job.count
    if job.max_trials:  # A start that is only to be refined may rest on a few rows, and must not lose them.
        measure(job, job.vector, 0, count)
        focus(job, int(count * min(POLISH_INLIERS * job.free / (credit_within(job, limit, False) + 1), 1.0)))
    start_mixture(job, limit / (1 + math.sqrt(job.residual_size)))
    refine_mixture(job, GAUSS_MIXTURE, POLISH_ROUNDS, POLISH_TOLERANCE)
    if job.count < count:
        focus(job, count)
        measure(job, job.vector, 0, count)
    if not job.threshold:
        raise_to_measured_chance(job, CROSSING_ROUNDS * max(BLOCK // job.count, 1), CROSSING_CAUTION, chance)
    return _score(job, chance)


@scalar_stage
def _trials_needed(job: Job, score: float, rung: int) -> float:
    """Samples after which a model that beats the one just scored would have been drawn."""
    if job.threshold:
        share = credit_within(job, job.threshold, False) / job.count
        if share >= job.stop_ratio:
            return 0.0
    else:
        # Where the best model is thick or mere chance, a tighter structure could match it with fewer rows.
        chance = floats_at(job.chance, RUNGS)
        while rung < RUNGS - 1 and chance[rung] > SPECIFIC_CHANCE and chance[rung + 1] < 1:
            rung += 1
        share = share_for_score(job, max(score, log_tests(job)), chance[rung])
        share *= job.total_credit / job.count
    least = 1 if job.textbook else LEAST_TRIALS_WITH_THRESHOLD if job.threshold else LEAST_TRIALS
    if job.family == MATCHES and not job.threshold:
        least *= 3 ** min(max(job.sample_size - 4, 0), 3)  # Most clean samples of many matches are too noisy to help.
    return max(samples_needed(min(share, 1.0), job.clean_size, job.confidence), least)


@scalar_stage
def _draw_batch(job: Job, samples: int, least: float, leader: int, bar: Indices) -> tuple[float, int]:
    """Copy the best raw candidate that scores above `least` to `leader`. Returns its score, or -1, and its rung."""
    picks, counts = np.empty(job.sample_size, np.int64), np.empty(RUNGS, np.int64)
    leader_score, leader_rung, bar_score = -1.0, 0, max(least, 0.0 if job.threshold else log_tests(job) / 4)
    stop = job.trials + samples
    while job.trials < stop:
        for solution in range(propose_within(job, picks, stop - job.trials)):
            candidate = job.candidates + 8 * solution * job.size
            if _survives(job, candidate, bar, counts):
                score, rung = _score(job, floats_at(job.chance, RUNGS))
                if score > max(leader_score, least):
                    copy_vector(job, leader, candidate)
                    leader_score, leader_rung = score, rung
                    if score > BAR_STEP * bar_score:
                        bar_score = score
                        _raise_bar(job, score, bar)
    return leader_score, leader_rung


@scalar_stage
def search(job: Job) -> bool:
    """Leave the best model in `vector` with its `sigma`, or say that no sample gave a model."""
    uniform_chance(job, job.grid, floats_at(job.chance, RUNGS))
    leader, best, chance = np.empty(job.size), np.empty(job.size), np.empty(RUNGS)
    bar, every_sample = np.zeros(LOOKS * RUNGS, np.int64), 8 * math.exp(min(log_choose(job.count, job.sample_size), 50))
    best_raw, best_merit, best_sigma, least, needed = 0.0, -1.0, 0.0, -1.0, math.inf
    has_start, is_confirmed = job.has_start > 0, False
    while has_start or job.trials < min(needed, every_sample, job.max_trials):
        if has_start:
            copy_vector(job, address_of(leader), job.template)
            measure(job, job.template, 0, job.count)
            (raw, rung), has_start = _score(job, floats_at(job.chance, RUNGS)), False
        else:
            batch = 1 if job.textbook else min(max(job.trials // 2, LEAST_BATCH), MOST_BATCH)
            samples = int(min(batch, needed + 1 - job.trials, job.max_trials - job.trials))
            raw, rung = _draw_batch(job, samples, least, address_of(leader), bar)
        if raw >= 0:
            score, rung = _polish(job, address_of(leader), rung, chance)
            merit = score if job.threshold else score + finer_gain(job, chance, rung)
            best_raw = max(best_raw, raw)
            if merit > (1 - SAME_MERIT) * best_merit:
                is_confirmed = merit < (1 + SAME_MERIT) * best_merit
            if merit > best_merit:
                copy_vector(job, address_of(best), job.vector)
                best_merit, needed = merit, _trials_needed(job, score, rung)
                # A polish from a coarse rung may find the model and yet take the clutter for its noise.
                best_sigma = job.sigma if job.threshold else min(job.sigma, rung_height(job, rung))
        if best_merit >= 0 and job.trials < needed:
            # Once two polishes have ended alike, only a better raw candidate is worth another.
            least = best_raw * (1.0 if is_confirmed else POLISH_SHARE)
            _raise_bar(job, least, bar)
    job.ran_out = job.max_trials < min(needed, every_sample)
    if best_merit >= 0:
        copy_into(floats_at(job.vector, job.size), best)
        job.sigma = best_sigma
    keep_alive(leader)
    return best_merit >= 0
