"""The rows that one joint search sees, and the kernel that says which of them are near each other.

Lengths are in *scene units*: the coordinates are scaled so that the data are about 1 wide.
"""

import ctypes
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from inlier.compiled import REORDERED, Matrix, floats_at, record, routine, singles_at, stage
from inlier.engine.arrays import Array
from inlier.engine.job import BLOCK, REGRESSION
from inlier.engine.problem import Problem
from inlier.engine.working_set import prepare
from inlier.fitting.many.structure import Rows, Subset, some
from inlier.fitting.request import Request
from inlier.linalg.dense import fill

KERNEL_WIDTH = 0.5  # As a share of the distance to the neighbour that sets it.
KERNEL_POWER = 12  # The kernel is a Student density: (1 + d² / (dof h²)) to minus this power.
LEAST_KERNEL_DOF = 12
NEGLIGIBLE_SHARE = 1e-12
LEAST_SCALE = 1e-7
FARTHEST = 1e6  # Wild values are pulled in to here, so that their squares fit a float32.
THRESHOLD_SCALES = (2.0, 8.0)  # A given threshold is between so many noise scales.


@record
class Scene(ctypes.Structure):
    count: int
    stride: int  # Length of each array of a part.
    dimension: int
    least_free: int  # Parameters of the simplest competing model.
    is_scan: int  # Whether the rows stand for a dense cloud.
    least_scale: float
    most_scale: float

    # Addresses.
    places: int  # (dimension, count).
    distances: int  # (count, count) float32, squared.
    kernel: int  # (count, count) float32. Row j is what point j lends to the others; each column sums to 1.
    credit: int
    width: int  # Of each point's kernel.
    log_width: int
    packed_rows: int  # Room for some of a job's rows, side by side.
    packed_weights: int
    picked: int  # Room for row numbers.
    sums: int  # Room for two float32 arrays.


@stage
def _measure_distances(scene: Scene, places: Matrix) -> None:
    distances, total = singles_at(scene.distances, (scene.count, scene.count)), np.empty(scene.count)
    for origin in range(scene.count):
        fill(total, 0.0)
        for axis in range(len(places)):
            values, own = places[axis], places[axis, origin]
            for row in range(len(total)):
                total[row] += (values[row] - own) * (values[row] - own)
        target = distances[origin]
        for row in range(len(total)):
            target[row] = total[row]


@routine(inline=True)
def _falloff(square: float) -> float:
    fourth = 1 / (1 + square)
    fourth *= fourth
    fourth *= fourth
    return fourth * fourth * fourth


@stage(math=REORDERED)
def _fill_kernel(scene: Scene) -> None:
    count, totals = scene.count, np.empty(scene.count)
    distances, kernel = singles_at(scene.distances, (count, count)), singles_at(scene.kernel, (count, count))
    width, credit = floats_at(scene.width, count), floats_at(scene.credit, count)
    dof = max(2 * KERNEL_POWER - scene.dimension, LEAST_KERNEL_DOF)
    fill(totals, 1e-300)
    for sweep in range(2):  # The first sweep finds the sums of the columns.
        for origin in range(count):
            squares, target, own = distances[origin], kernel[origin], totals[origin]
            height = credit[origin] * width[origin] ** float(dof - 2 * KERNEL_POWER)
            precision = 1 / (dof * width[origin] * width[origin])
            if sweep == 0:
                for row in range(count):
                    totals[row] += height * _falloff(squares[row] * precision)
                totals[origin] = own  # A point is not its own neighbour.
            else:
                for row in range(count):
                    share = height * _falloff(squares[row] * precision) / totals[row]
                    target[row] = share if share > NEGLIGIBLE_SHARE else 0.0
                target[origin] = 0.0


class Frame:
    """The scene units of a prepared job.

    Columns that share a unit share a length: all of a shape's, each side of a match, and each variable alone.
    """

    def __init__(self, problem: Problem) -> None:
        job = problem.job
        extents = problem.view(job.extent, job.split) * problem.view(job.scale, job.split)
        widths = np.full(job.coordinates, job.unit * job.raw_factor)
        widths[: job.split] = extents if job.family == REGRESSION else extents.max(initial=0.0)
        self._center = problem.view(job.center, job.coordinates)[:, None].copy()
        self._widths = np.where(widths > 0, widths, 1.0)[:, None]

    @classmethod
    def of(cls, request: Request, rows: Rows, rng: np.random.Generator) -> Self:
        """The units that a search on these rows would have."""
        problem = Subset(request, some(rows, BLOCK, rng)).problem()
        prepare(problem.job)
        return cls(problem)

    def place(self, table: Array) -> Array:
        """Where the rows of a raw table lie in the scene, as (dimension, n)."""
        places = (table[: len(self._center)] - self._center) / self._widths
        return np.ascontiguousarray(np.clip(places, -FARTHEST, FARTHEST, out=places))


class Sample:
    """One job for each competing model, all on the same few rows, and the memory that `scene` points to.

    Attributes
    ----------
    rows : array
        For each row of the jobs, its number in the requests' tables.
    places : (dimension, count) array
    """

    def __init__(self, requests: Sequence[Request]) -> None:
        self.problems = [request.problem(request.rows) for request in requests]
        self.jobs = [problem.job for problem in self.problems]
        self.rows = [prepare(job) for job in self.jobs][0]  # noqa: RUF015 (each job must be prepared)
        self.count = count = len(self.rows)
        job, first = self.jobs[0], self.problems[0]
        self.frame = Frame(first)
        self.places = self.frame.place(requests[0].table[:, self.rows])
        self.credit = first.view(job.credit, count)
        self.addresses = [ctypes.addressof(job) for job in self.jobs]
        self.scene = scene = Scene(count=count, dimension=job.coordinates, credit=job.credit)
        scene.places = self.places.ctypes.data
        scene.stride = max(-(-count // 8) * 8, *(job.size + 8 for job in self.jobs))
        scene.least_free = min(job.free for job in self.jobs)
        scene.least_scale, scene.most_scale = max(job.grid / job.unit / math.sqrt(3), LEAST_SCALE), math.inf
        if job.threshold:
            scene.most_scale, scene.least_scale = (job.threshold / job.unit / ratio for ratio in THRESHOLD_SCALES)
        self._allocate()
        _measure_distances(scene, self.places)
        self.sorted_distances = np.sort(self._distances, axis=1)

    def _allocate(self) -> None:
        scene, count, room = self.scene, self.count, self.count + BLOCK
        self._distances, self._kernel = np.empty((2, count, count), np.float32)
        self.width, self._log_width, self._weights, self._picked, self._sums = np.empty((5, room))[:, :count]
        self._packed = np.empty(room * max(job.columns for job in self.jobs))
        scene.distances, scene.kernel = self._distances.ctypes.data, self._kernel.ctypes.data
        scene.width, scene.log_width = self.width.ctypes.data, self._log_width.ctypes.data
        scene.packed_rows, scene.packed_weights = self._packed.ctypes.data, self._weights.ctypes.data
        scene.picked, scene.sums = self._picked.ctypes.data, self._sums.ctypes.data

    def set_kernel(self, neighbours: float, least_width: Array | float = 0.0) -> None:
        """Make each point's kernel about as wide as so many neighbours."""
        rank = min(round(max(neighbours, 2 * max(job.sample_size for job in self.jobs))), self.count - 1)
        width = KERNEL_WIDTH * np.sqrt(self.sorted_distances[:, rank], dtype=float)
        self.width[:] = np.maximum(width, least_width) + self.scene.least_scale
        np.log(self.width, out=self._log_width)
        _fill_kernel(self.scene)
