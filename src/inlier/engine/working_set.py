"""The rows that the search and the refinement see: a shuffled, centred and scaled sample of the table."""

import math

import numpy as np

from inlier.compiled import REORDERED, Flags, Indices, bits_of, floats_at, scalar_stage, shift_right, stage
from inlier.engine.frame import find_frame, find_resolution
from inlier.engine.job import BLOCK, MATCHES, REGRESSION, Job, account, blocked
from inlier.engine.randomness import random_below, scramble
from inlier.engine.requests import copy_vector, reframe
from inlier.linalg.dense import fill

PILE = 3.0  # So many times the usual copies of a row are a code, such as a scanner's zeros for no return.
FREE_SHARERS = 3.0  # Of so few rivals for a point, a model takes one at most, and that one should count whole.


@scalar_stage
def find_firsts(keys: Indices, firsts: Indices) -> int:
    """Write where each hash first occurs, and count the distinct ones."""
    slots = 64
    while slots < 4 * len(keys):
        slots *= 2
    owners, distinct = np.empty(slots, np.int32), 0
    for slot in range(slots):
        owners[slot] = -1
    for index in range(len(keys)):
        slot = keys[index] & (slots - 1)
        while owners[slot] >= 0 and keys[owners[slot]] != keys[index]:
            slot = (slot + 1) & (slots - 1)
        if owners[slot] < 0:
            owners[slot] = index
            distinct += 1
        firsts[index] = owners[slot]
    return distinct


@stage
def _find_equal_rows(job: Job, chosen: Indices, start: int, stop: int, firsts: Indices) -> int:
    """Group the chosen rows by their values in these columns, and count the groups."""
    table, keys = floats_at(job.table, (job.columns, job.length)), np.empty(len(chosen), np.int64)
    for column in range(start, stop):
        values = table[column]
        for index in range(len(keys)):
            firsts[index] = bits_of(values[chosen[index]])
        for index in range(len(keys)):  # Apart from the gather, so that it vectorises.
            keys[index] = scramble(
                (keys[index] if column > start else 0) ^ firsts[index] ^ shift_right(firsts[index], 32)
            )
    return find_firsts(keys, firsts)


@stage
def mark_finite(job: Job, start: int, finite: Flags) -> int:
    """Mark which of the table's rows from `start` on hold no NaN or infinity, and count them."""
    count, total = len(finite), 0
    for column in range(job.coordinates):
        values = floats_at(job.table + 8 * (column * job.length + start), count)
        for row in range(count):
            finite[row] = (abs(values[row]) < math.inf) & (finite[row] | (column == 0))
    for row in range(count):
        total += finite[row]
    return total


@stage
def _choose_rows(job: Job) -> Indices:
    """Shuffled numbers of all usable rows or, where those are too many, of one from each stretch of them."""
    usable = np.empty(job.length, np.bool_)
    job.usable = mark_finite(job, 0, usable)
    if job.table_root_weights:
        root_weights, job.usable = floats_at(job.table_root_weights, job.length), 0
        for row in range(job.length):
            usable[row] &= root_weights[row] > 0
            job.usable += usable[row]
    chosen, row, passed = np.empty(min(job.usable, job.capacity), np.int64), -1, -1
    stretch, stop = job.usable / max(len(chosen), 1), 0
    for index in range(len(chosen)):
        place = index
        if len(chosen) < job.usable:
            start, stop = stop, min(int((index + 1) * stretch), job.usable)
            place = start + random_below(job, stop - start)
        while passed < place and job.usable < job.length:
            row += 1
            passed += usable[row]
        other = random_below(job, index + 1)
        chosen[index] = chosen[other]
        chosen[other] = row if job.usable < job.length else place
    return chosen


@scalar_stage
def _drop_repeats(job: Job, chosen: Indices, on_grid: bool) -> int:
    """Move the distinct rows to the front, and count them. On a grid, only a pile of copies counts as one row."""
    firsts, copies, kept = np.empty(len(chosen), np.int64), np.zeros(len(chosen), np.int64), 0
    distinct = _find_equal_rows(job, chosen, 0, job.coordinates, firsts)
    most = PILE * (1 + len(chosen) / distinct) if on_grid else 1.0
    for first in firsts:
        copies[first] += 1
    for index in range(len(chosen)):
        chosen[kept] = chosen[index]
        kept += firsts[index] == index or copies[firsts[index]] <= most
    return kept


@scalar_stage
def _share_credit(job: Job, chosen: Indices, start: int, stop: int) -> None:
    """Matches that share a point cannot all be right, so a crowd of them counts as a few."""
    firsts, credit = np.empty(len(chosen), np.int64), floats_at(job.credit, len(chosen))
    if _find_equal_rows(job, chosen, start, stop, firsts) < len(chosen):
        sharers = np.empty(len(chosen))
        fill(sharers, 0.0)
        for first in firsts:
            sharers[first] += 1
        for index in range(len(chosen)):
            credit[index] = min(credit[index], FREE_SHARERS / sharers[firsts[index]])


@stage(math=REORDERED)
def focus(job: Job, count: int) -> None:
    """Let passes cover only the first rows of the working set, which are a random sample of it."""
    job.count, total = min(count, job.held), 0.0
    credit = floats_at(job.credit, job.count)
    for row in range(len(credit)):
        total += credit[row]
    job.total_credit = total


@stage
def _gather(job: Job, chosen: Indices) -> None:
    table, rows = floats_at(job.table, (job.columns, job.length)), blocked(job.rows, job.columns, job)
    center, scale = floats_at(job.center, job.columns), floats_at(job.scale, job.columns)
    for first in range(0, len(chosen), BLOCK):
        numbers = chosen[first : first + BLOCK]
        account(job, 10 * BLOCK * job.columns)
        for column in range(job.columns):
            values, raw, shift, factor = rows[first // BLOCK, column], table[column], center[column], 1 / scale[column]
            for row in range(len(numbers)):
                values[row] = (raw[numbers[row]] - shift) * factor
    root_weight, given = floats_at(job.root_weight, len(chosen)), floats_at(job.table_root_weights, job.length)
    for row in range(len(chosen)):
        root_weight[row] = given[chosen[row]] if job.table_root_weights else 1.0


@stage
def prepare(job: Job) -> Indices:
    """Build the working set, put the job's raw model into its frame, and return the table's row for each of its own."""
    chosen = _choose_rows(job)
    if len(chosen) == 0:
        return chosen
    find_resolution(job, chosen)
    # Equal rows are real data in a regression and mostly on a grid. Elsewhere they are one measurement, copied.
    has_repeats = not job.keep_repeats and job.family != REGRESSION
    if has_repeats and job.family == MATCHES:  # Where no source repeats, no row does.
        has_repeats = _find_equal_rows(job, chosen, 0, job.split, np.empty(len(chosen), np.int64)) < len(chosen)
    if has_repeats:
        chosen = chosen[: _drop_repeats(job, chosen, job.family != MATCHES and job.grid > 0)]
    job.held = len(chosen)
    find_frame(job, chosen)
    _gather(job, chosen)
    fill(floats_at(job.credit, job.held), 1.0)
    if job.family == MATCHES and has_repeats:
        _share_credit(job, chosen, 0, job.split)
    if job.family == MATCHES and not job.keep_repeats:
        _share_credit(job, chosen, job.split, job.coordinates)
    focus(job, job.held)
    reframe(job, job.raw_vector, job.template, False)
    copy_vector(job, job.vector, job.template)
    for solution in range(job.solutions):
        copy_vector(job, job.candidates + 8 * solution * job.size, job.template)
    return chosen


@stage
def load_stretch(job: Job, start: int, stop: int, raw: bool) -> None:
    """Replace the working set by these rows of the table, in order. Rows that are not finite get no weight."""
    job.count = stop - start
    rows, finite = blocked(job.rows, job.columns, job), np.empty(job.count, np.bool_)
    center, scale = floats_at(job.center, job.columns), floats_at(job.scale, job.columns)
    for first in range(0, job.count, BLOCK):
        for column in range(job.columns):
            given = floats_at(job.table + 8 * (column * job.length + start + first), min(BLOCK, job.count - first))
            shift, factor = (0.0, 1.0) if raw else (center[column], 1 / scale[column])
            values = rows[first // BLOCK, column]
            for row in range(len(given)):
                values[row] = (given[row] - shift) * factor
    root_weight = floats_at(job.root_weight, job.count)
    if job.usable == job.length:
        fill(root_weight, 1.0)
    else:
        mark_finite(job, start, finite)
        for row in range(len(finite)):
            root_weight[row] = 1.0 if finite[row] else 0.0
    if job.table_root_weights and not raw:
        given = floats_at(job.table_root_weights + 8 * start, job.count)
        for row in range(len(given)):
            root_weight[row] *= given[row]
