"""One joint search, from rows of the table to structures in raw units."""

import math
from collections.abc import Sequence

import numpy as np

from inlier.engine.arrays import Array
from inlier.engine.losses import peak_density
from inlier.engine.requests import reframe
from inlier.fitting.many.parts import BACKGROUND, EXTENT, JOB, NEAR, VARIANCE, VECTOR
from inlier.fitting.many.scene import Sample
from inlier.fitting.many.search import Search
from inlier.fitting.many.structure import Rows, Structure, Subset
from inlier.fitting.request import Request
from inlier.linalg.neighbours import KdTree

SHARPNESS = 1.5  # The power of the spatial prior in the labelling. It is smoother than the truth.
WORST_MERIT = 0.25  # The chance of drawing the row with the worst score, against that with the best.

Guess = tuple[int, Array]  # The kind of a model, and its raw vector.


class Sites:
    """The rows of a search. Every other row takes its spatial prior from the nearest."""

    def __init__(self, sample: Sample) -> None:
        self.frame, self._tree = sample.frame, KdTree(sample.places.T)

    def nearest(self, table: Array) -> Rows:
        return self._tree.nearest(self.frame.place(table).T)[1][:, 0]


def search_jointly(
    requests: Sequence[Request], rows: Rows, guesses: Sequence[Guess], rng: np.random.Generator
) -> tuple[list[Structure], Sites | None]:
    """The structures among these few rows."""
    subsets = [Subset(request, rows) for request in requests]
    sample = Sample(subsets)
    if sample.count <= 2 * max(request.geometry.sample_size for request in requests):
        return [], None
    merit = np.ones(len(rows))
    if subsets[0].ranking is not None:
        merit[subsets[0].ranking] = np.linspace(1, WORST_MERIT, len(rows))
    search = Search(sample, merit[sample.rows], rng)
    solution = search.run(guesses)
    near = search.layer(solution.parts, NEAR)
    outliers = np.maximum(1 - near.sum(0), 0) + BACKGROUND
    priors = search.layer(solution.parts, EXTENT) * near ** (SHARPNESS - 1) / outliers**SHARPNESS
    structures = []
    for part, prior, removal in zip(solution.parts, priors, search.removals(solution), strict=True):
        kind = sample.addresses.index(int(part[JOB]))
        job, scale = sample.jobs[kind], math.sqrt(part[VARIANCE])
        vector = np.empty(job.size)
        reframe(job, part[VECTOR:].ctypes.data, vector.ctypes.data, True)
        odds = prior * peak_density(scale, job.residual_size, True)
        false_alarms = math.exp(min(removal.gain, 0.0))  # The likelihood ratio has paid for the choice of the model.
        structures.append(Structure(kind, vector, scale * job.unit * job.raw_factor, false_alarms, odds))
        structures[-1].trials = job.trials
    return structures, Sites(sample) if structures else None
