"""A model written in plain Python, answering the same requests as a compiled one."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inlier.engine.arrays import Array
from inlier.engine.geometry import ERRORS, JACOBIANS, SOLVE, STEP
from inlier.engine.job import BLOCK, Job

RELATIVE_STEP = 6e-6  # The cube root of the machine's precision, which is best for central differences.
LEAST_CHANGE = 1e-8  # Of the data's size: a smaller change of the errors would be mostly rounding.
WIDENINGS = 4


def _at(address: int, length: int) -> Array:
    return np.frombuffer(memoryview((ctypes.c_double * length).from_address(address)))


def _read_blocks(address: int, width: int, count: int) -> Array:
    if count <= BLOCK:
        return _at(address, width * BLOCK).reshape(width, BLOCK)[:, :count].copy()
    blocks = -(-count // BLOCK)
    return (
        _at(address, blocks * width * BLOCK).reshape(blocks, width, BLOCK).swapaxes(0, 1).reshape(width, -1)[:, :count]
    )


def _write_blocks(address: int, values: Array) -> None:
    (width, count), whole = values.shape, values.shape[1] // BLOCK
    blocks = _at(address, -(-count // BLOCK) * width * BLOCK).reshape(-1, width, BLOCK)
    if whole:
        blocks[:whole] = values[:, : whole * BLOCK].reshape(width, whole, BLOCK).swapaxes(0, 1)
    if count % BLOCK:
        blocks[whole, :, : count % BLOCK] = values[:, whole * BLOCK :]


@dataclass(frozen=True, eq=False)
class PythonRoutines:
    """Routines for a `Geometry` that is `UNSCALED` and whose free directions are the first entries of its vector.

    Rows arrive in raw units as a (columns, n) array of finite numbers. What these functions raise reaches the user.

    Attributes
    ----------
    solve : (rows) -> list of vectors
    errors : (vector, rows) -> (residual_size, n), or (n,)
    clamp : (vector) -> the nearest vector that keeps the constraints
    """

    solve: Callable[[Array], list[Array]]
    errors: Callable[[Array, Array], Array]
    clamp: Callable[[Array], Array] = lambda vector: vector

    def __call__(self, request: int, job_address: int, model: int, given: int, result: int, count: int) -> int:
        job = Job.from_address(job_address)
        vector = _at(model, job.size).copy()
        with np.errstate(all="ignore"):  # The search tries wild models as a matter of course.
            if request == SOLVE:
                sample = _at(given, job.sample_size * job.columns).reshape(-1, job.columns).T.copy()
                return self._write_vectors(job, self.solve(sample)[: job.solutions], result)
            if request == STEP:
                vector[: job.free] += _at(given, job.free)
                return self._write_vectors(job, [self.clamp(vector)], result)
            if request in (ERRORS, JACOBIANS) and count:
                rows = _read_blocks(given, job.columns, count)
                if not np.isfinite(rows).all():  # The engine ignores these rows, so any good one may stand in.
                    finite = np.isfinite(rows).all(axis=0)
                    if not finite.any():
                        return 0
                    rows = np.where(finite, rows, rows[:, [finite.argmax()]])
                values = self.errors(vector, rows) if request == ERRORS else self._differentiate(job, vector, rows)
                _write_blocks(result, values.reshape(-1, count))
        return 0

    @staticmethod
    def _write_vectors(job: Job, vectors: list[Array], address: int) -> int:
        finite = [vector for vector in vectors if np.isfinite(vector).all()]
        for index, vector in enumerate(finite):
            _at(address + 8 * index * job.size, len(vector))[:] = vector
        return len(finite)

    def _differentiate(self, job: Job, vector: Array, rows: Array) -> Array:
        """Central differences. A step grows until it shows, since a parameter near 0 says nothing of its scale."""
        slopes = np.empty((job.residual_size, job.free, rows.shape[1]))
        visible = LEAST_CHANGE * np.abs(rows[job.split : job.coordinates]).max()
        for index in range(job.free):
            step = RELATIVE_STEP * (abs(vector[index]) or 1.0)
            for _ in range(WIDENINGS):
                ahead, behind = vector.copy(), vector.copy()
                ahead[index] += step
                behind[index] -= step
                ahead, behind = self.clamp(ahead), self.clamp(behind)
                change = self.errors(ahead, rows) - self.errors(behind, rows)
                largest = np.abs(change).max()
                if not largest < visible:
                    break
                step *= min(10 * visible / largest, 1e6)
            slopes[:, index] = change / (ahead[index] - behind[index] or 1.0)
        return slopes
