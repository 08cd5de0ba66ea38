"""A seeded generator that lives in the job, and the hash that it is made of (SplitMix64)."""

import numpy as np

from inlier.compiled import routine, shift_right
from inlier.engine.job import Job

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


@routine(inline=True)
def scramble(value: int) -> int:
    mixed = np.uint64(value) * _GOLDEN + _GOLDEN
    mixed = (mixed ^ (mixed >> np.uint64(30))) * _FIRST
    mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND
    return np.int64(mixed ^ (mixed >> np.uint64(31)))  # type: ignore[return-value]


@routine(inline=True)
def random_share(job: Job) -> float:
    """Uniform in [0, 1)."""
    job.random_state += 1
    return shift_right(scramble(job.random_state), 11) * 2.0**-53


@routine(inline=True)
def random_below(job: Job, limit: int) -> int:
    return int(random_share(job) * limit)
