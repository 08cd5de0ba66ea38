"""Minimal samples: uniform over the working set, or leaning towards the rows with the best scores."""

import math

from inlier.compiled import Indices, floats_at, integers_at, routine, scalar_stage
from inlier.engine.geometry import NO_SOLVER, SOLVE
from inlier.engine.job import BLOCK, Job
from inlier.engine.newton import solve_by_newton
from inlier.engine.randomness import SMALL_SAMPLE, random_below, random_share
from inlier.engine.requests import ask, solve_sample

MOST_DRAWS = 64


@routine(inline=True)
def _pick_distinct(job: Job, pool: int, picks: Indices) -> None:
    for index in range(len(picks)):
        repeated = True
        while repeated:
            pick, repeated = random_below(job, pool), False
            for earlier in range(index):
                repeated |= picks[earlier] == pick
        picks[index] = pick


@routine(inline=True)
def load_sample(job: Job, picks: Indices) -> None:
    """Copy these rows of the working set into `sample`."""
    sample, rows = floats_at(job.sample, (len(picks), job.columns)), floats_at(job.rows, job.capacity * job.columns)
    for index in range(len(picks)):
        first = (picks[index] & -BLOCK) * job.columns + (picks[index] & (BLOCK - 1))
        for column in range(job.columns):
            sample[index, column] = rows[first + column * BLOCK]


@scalar_stage
def _draw_guided(job: Job, picks: Indices) -> None:
    """Draw among the best rows of the whole table. Their number is log-uniform, so no schedule has to fit the data."""
    pool = int(job.sample_size * math.exp(random_share(job) * math.log((job.ranked + 1) / job.sample_size)))
    _pick_distinct(job, min(max(pool, job.sample_size), job.ranked), picks)
    sample, table = floats_at(job.sample, (len(picks), job.columns)), floats_at(job.table, (job.columns, job.length))
    center, scale = floats_at(job.center, job.columns), floats_at(job.scale, job.columns)
    for index in range(len(picks)):
        row = integers_at(job.ranking, job.ranked)[picks[index]]
        for column in range(job.columns):
            sample[index, column] = (table[column, row] - center[column]) / scale[column]


@scalar_stage
def propose(job: Job, picks: Indices) -> int:
    """Draw a sample, solve it into `candidates`, and count them. `picks` is scratch space of the sample's size."""
    job.trials += 1
    if job.ranked >= job.sample_size and job.trials & 1:  # Every other draw is blind, in case the scores mislead.
        _draw_guided(job, picks)
    else:
        _pick_distinct(job, job.count, picks)
        load_sample(job, picks)
    found = solve_sample(job)
    return solve_by_newton(job) if found == NO_SOLVER else found


@routine(inline=True)
def propose_within(job: Job, picks: Indices, samples: int) -> int:
    """As `propose`, but it may go on past samples that give no model, up to this many. `trials` counts them."""
    if job.python_kernels or job.ranked or job.sample_size > SMALL_SAMPLE:
        return propose(job, picks)
    found = ask(job, SOLVE, job.template, job.sample, job.candidates, min(samples, MOST_DRAWS))
    return propose(job, picks) if found == NO_SOLVER else found
