"""Whether a part is a curve or a surface at all. Without this test, a slice of any blob would be a structure."""

import math

import numpy as np

from inlier.compiled import Floats, Indices, Matrix, floats_at, integers_at, singles_at, stage
from inlier.engine.job import SHAPE
from inlier.engine.layout import principal_axes
from inlier.fitting.many.parts import JOB, SQUARED, VARIANCE, job_at, layer, pick_members
from inlier.fitting.many.scene import Scene

PROBES = 32
THIN, STUBBY = 6.0, 2.2  # Radii of a structure, in noise scales.
THIN_IN_SCAN = 10.0  # A thick slab would swallow the small surfaces that later passes are to find.
SURROUNDINGS, CORE = 8.0, 3.0  # Radii in noise scales. The flanks reach twice as far as the core.
CLEAR_FLANKS = 0.27  # Rows in the flanks for each in the core.
CROWD = 12  # Members within `SURROUNDINGS`, from which their shape can be told.
LEAST_BREADTH = 2.0  # The deviation of a surface's members across it there, in noise scales.


@stage
def gather_members(scene: Scene, count: int) -> Matrix:
    """The places of the first `count` picked rows, as (coordinate, row), about their mean."""
    places, picked = floats_at(scene.places, (scene.dimension, scene.count)), integers_at(scene.picked, count)
    points = np.empty((scene.dimension, count))
    for axis in range(scene.dimension):
        total = 0.0
        for place in range(count):
            total += places[axis, picked[place]]
        for place in range(count):
            points[axis, place] = places[axis, picked[place]] - total / count
    return points


@stage
def _is_mostly_sparser(scene: Scene, members: Indices, radius: float, most: int) -> bool:
    """Whether most members have at most so many fellows within `radius`."""
    distances, votes = singles_at(scene.distances, (scene.count, scene.count)), 0
    for probe in range(0, len(members), 1 + len(members) // PROBES):
        around, within = distances[members[probe]], 0
        for row in members:
            within += around[row] <= radius * radius
        votes += 1 if within <= most else -1
    return votes > 0


@stage
def _has_clear_flanks(scene: Scene, part: Floats, members: Indices) -> bool:
    distances, squared = singles_at(scene.distances, (scene.count, scene.count)), layer(scene, part, SQUARED)
    core, band, variance = 0, 0, part[VARIANCE]
    for probe in range(0, len(members), 1 + len(members) // PROBES):
        around = distances[members[probe]]
        for row in range(scene.count):
            is_close = around[row] <= SURROUNDINGS**2 * variance
            core += is_close & (squared[row] < CORE**2 * variance)
            band += is_close & (squared[row] < 4 * CORE**2 * variance)
    return band - core < CLEAR_FLANKS * core


@stage
def _is_rod(scene: Scene, members: Indices, scale: float, dimension: int) -> bool:
    """Whether a surface is mostly long but hardly wider than it is thick, as a slab through a hedge is."""
    distances, picked = (
        singles_at(scene.distances, (scene.count, scene.count)),
        integers_at(scene.picked, scene.count + 1),
    )
    deviations, votes = np.empty(scene.dimension), 0
    for probe in range(0, len(members), 1 + 2 * len(members) // PROBES):
        around, within = distances[members[probe]], 0
        for row in members:
            picked[within] = row
            within += around[row] <= (SURROUNDINGS * scale) ** 2
        if within >= CROWD:
            principal_axes(gather_members(scene, within), deviations)
        votes += 1 if within >= CROWD and deviations[dimension - 1] < LEAST_BREADTH * scale else -1
    return votes > 0


@stage
def is_thin(scene: Scene, part: Floats) -> bool:
    """A part must be much wider than it is thick. A curve may be less so, if next to nothing lies at its flanks."""
    job, count = job_at(int(part[JOB])), pick_members(scene, part, 0.5)
    if count <= job.sample_size:
        return False
    members, picked = np.empty(count, np.int64), integers_at(scene.picked, count)
    for place in range(count):
        members[place] = picked[place]
    most, scale = max(1, count // max(job.sample_size * job.sample_size - 1, 3)), math.sqrt(part[VARIANCE])
    dimension = scene.dimension - job.residual_size
    if _is_mostly_sparser(scene, members, (THIN_IN_SCAN if scene.is_scan else THIN) * scale, most):
        return dimension <= 1 or job.family != SHAPE or not _is_rod(scene, members, scale, dimension)
    is_stubby = dimension <= 1 and _is_mostly_sparser(scene, members, STUBBY * scale, most)
    return is_stubby and _has_clear_flanks(scene, part, members)
