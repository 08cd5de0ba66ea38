"""The engine's side of the model contract. Vectors are passed by address."""

import numpy as np

from inlier.compiled import address_of, call, call_python, floats_at, keep_alive, routine, scalar_stage, stage
from inlier.engine.geometry import ERRORS, REFRAME, SOLVE, STEP
from inlier.engine.job import BLOCK, FAR, Job, account, blocked
from inlier.linalg.dense import copy_into


@scalar_stage
def ask(job: Job, request: int, vector: int, given: int, result: int, count: int) -> int:
    account(job, 100 + count * job.size)
    if job.python_kernels:
        return call_python(job.python_kernels, (request, address_of(job), vector, given, result, count))
    return call(job.kernels, (request, address_of(job), vector, given, result, count))


@routine(inline=True)
def copy_vector(job: Job, target: int, source: int) -> None:
    copy_into(floats_at(target, job.size), floats_at(source, job.size))


@routine(inline=True)
def solve_sample(job: Job) -> int:
    """Fill `candidates` from `sample`, and count them."""
    return ask(job, SOLVE, job.template, job.sample, job.candidates, 0)


@scalar_stage
def move(job: Job, vector: int, delta: int, moved: int) -> bool:
    """Take a step in the free directions, and say whether the constraints still hold."""
    copy_vector(job, moved, vector)
    return ask(job, STEP, vector, delta, moved, 0) > 0


@scalar_stage
def reframe(job: Job, vector: int, result: int, to_raw: bool) -> None:
    """Convert a model from raw to working units, or back."""
    center, scale = floats_at(job.center, job.columns), floats_at(job.scale, job.columns)
    frame = np.empty(2 * job.columns)
    for column in range(job.columns):
        frame[column] = -center[column] / scale[column] if to_raw else center[column]
        frame[job.columns + column] = 1 / scale[column] if to_raw else scale[column]
    copy_vector(job, result, vector)
    ask(job, REFRAME, vector, address_of(frame), result, 0)
    keep_alive(frame)


@stage
def measure(job: Job, vector: int, start: int, stop: int) -> None:
    """Fill `errors` and the weighted `squared` for these working rows: whole blocks, or part of one."""
    block, offset = start // BLOCK, start % BLOCK
    rows = job.rows + 8 * (block * job.columns * BLOCK + offset)
    ask(job, ERRORS, vector, rows, job.errors + 8 * (block * job.residual_size * BLOCK + offset), stop - start)
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        squared, root_weight = floats_at(job.squared + 8 * first, count), floats_at(job.root_weight + 8 * first, count)
        errors = blocked(job.errors + 8 * offset, job.residual_size, job)[first // BLOCK]
        last, other = errors[job.residual_size - 1], errors[max(job.residual_size - 2, 0)]
        has_other, has_more = job.residual_size > 1, job.residual_size > 2
        for component in range(job.residual_size - 2):
            error = errors[component]
            for row in range(count):
                squared[row] = error[row] * error[row] + (squared[row] if component else 0.0)
        for row in range(count):  # One pass serves the usual one or two components.
            total = last[row] * last[row] + (other[row] * other[row] if has_other else 0.0)
            total = (total + (squared[row] if has_more else 0.0)) * root_weight[row] * root_weight[row]
            squared[row] = total if (total < FAR) & (root_weight[row] > 0) else FAR
