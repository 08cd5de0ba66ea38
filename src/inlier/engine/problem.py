"""Python's handle on a job: it owns the memory and the arrays that the job points to."""

import numpy as np
from numpy.typing import NDArray

from inlier.engine.arrays import Array
from inlier.engine.finish import label
from inlier.engine.geometry import Geometry
from inlier.engine.job import BLOCK, Job, attach, lay_out, sums_length

WORKING_ROWS = 2048  # Enough to find a structure of a few per cent, and few enough to stay in the cache.


class Problem:
    """A model's geometry, a (columns, n) table, and a raw vector that carries the model's constants."""

    def __init__(self, geometry: Geometry, table: Array, raw_vector: Array, capacity: int = WORKING_ROWS) -> None:
        self.geometry, self.table = geometry, table
        self.root_weights: Array | None = None
        self.job = job = Job.from_buffer_copy(geometry.blank_job)
        job.capacity = -(-min(capacity, table.shape[1] or 1) // BLOCK) * BLOCK
        self.memory = np.empty(lay_out(job, 0))
        attach(job, self.memory, table, raw_vector)

    def weigh(self, root_weights: Array | None) -> None:
        self.root_weights = root_weights
        self.job.table_root_weights = 0 if root_weights is None else root_weights.ctypes.data

    def guide(self, ranking: NDArray[np.int64]) -> None:
        self.ranking = ranking
        self.job.ranking, self.job.ranked = ranking.ctypes.data, len(ranking)

    def view(self, address: int, length: int) -> Array:
        """One of the job's arrays, such as `view(job.squared, job.count)`."""
        start = (address - self.job.memory) // 8
        return self.memory[start : start + length]

    @property
    def sums(self) -> Array:
        return self.view(self.job.sums, sums_length(self.job.free))

    def estimate(self) -> "Estimate":
        job = self.job
        frame = self.view(job.center, (job.trial - job.center) // 8).copy()
        return Estimate(self.geometry, bytes(job), frame, self.view(job.vector, (job.errors - job.vector) // 8).copy())

    def labels(self) -> tuple[Array, NDArray[np.bool_]]:
        """The residuals of the job's raw model and its inliers, for the whole table."""
        residuals, inliers = np.empty(self.job.length), np.empty(self.job.length, np.bool_)
        label(self.job, 0, residuals, inliers)
        return residuals, inliers


class Estimate:
    """A job without its rows: small enough to keep with a result, or to send to another thread or machine."""

    def __init__(self, geometry: Geometry, record: bytes, frame: Array, state: Array) -> None:
        self.geometry, self._record, self._frame, self._state = geometry, record, frame, state

    def resume(self, table: Array | None = None, root_weights: Array | None = None) -> Problem:
        """The same frame, model, noise and sums, over another table or none."""
        table = np.empty((self.geometry.columns, 0)) if table is None else table
        problem = Problem(self.geometry, table, np.zeros(self.geometry.size))
        fresh = problem.job
        problem.job = job = Job.from_buffer_copy(self._record)
        job.kernels, job.python_kernels, job.capacity = fresh.kernels, fresh.python_kernels, fresh.capacity
        job.ranked = job.usable = job.held = job.count = 0
        attach(job, problem.memory, table, np.zeros(job.size))
        problem.weigh(root_weights)
        problem.view(job.center, len(self._frame))[:] = self._frame
        problem.view(job.vector, len(self._state))[:] = self._state
        return problem
