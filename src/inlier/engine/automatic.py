"""The default method, whole: search, settle, weigh the rivals, and test against chance."""

from inlier.compiled import Flags, Floats, scalar_stage
from inlier.engine.consensus import search
from inlier.engine.few_rows import has_few_rows, is_testable
from inlier.engine.finish import MOST_SWEEPS, absorb, find_boundary, label, publish, read_noise, sweep
from inlier.engine.job import (
    DEGENERATE,
    FOUND,
    REGRESSION,
    SHAPE,
    TOO_FEW_ROWS,
    Job,
)
from inlier.engine.mixture import settle
from inlier.engine.rivals import (
    DOUBTFUL,
    decide_few,
    is_two_humped,
    look_inside_slab,
    refuse_slice_of_clumps,
    split_merged,
    try_all_rows,
    weigh_majority,
)
from inlier.engine.runs import find_run
from inlier.engine.significance import judge
from inlier.engine.sums import accumulate, clear_sums
from inlier.engine.working_set import prepare

MOST_SIGMA_PER_THRESHOLD = 0.7  # Keeps a fit within reach of the threshold that the user gave.


@scalar_stage
def find_structure(job: Job) -> None:
    """Do all that needs only the working set, and set `verdict`."""
    prepare(job)
    if job.usable < job.sample_size:
        job.verdict = TOO_FEW_ROWS
        return
    if job.threshold:
        job.most_sigma = MOST_SIGMA_PER_THRESHOLD * job.threshold
    job.testable = is_testable(job)
    found = job.held >= job.sample_size and search(job)
    if found:
        settle(job)
        judge(job)
    elif job.family != REGRESSION:
        job.verdict = DEGENERATE
        return
    if job.family == REGRESSION:
        weigh_majority(job, found)
    if has_few_rows(job):
        decide_few(job)
    elif job.family != REGRESSION:
        if job.verdict != FOUND or job.log_false_alarms > DOUBTFUL:
            try_all_rows(job)
        if job.family == SHAPE and not job.threshold:
            look_inside_slab(job)
        elif job.family == SHAPE and job.verdict == FOUND:
            refuse_slice_of_clumps(job)
        if job.verdict == FOUND and not job.threshold and job.noise > job.grid and is_two_humped(job):
            split_merged(job)
    if job.family == REGRESSION:
        job.verdict = FOUND
    elif job.verdict == FOUND and job.rank < job.free:
        job.verdict = DEGENERATE
        return
    find_run(job, find_boundary(job))
    if job.usable <= job.capacity:
        clear_sums(job)
        accumulate(job, True)
        read_noise(job)


@scalar_stage
def fit_automatically(job: Job, residuals: Floats, inliers: Flags) -> None:
    """A whole fit in one call, and so outside the interpreter lock."""
    find_structure(job)
    if job.verdict in (TOO_FEW_ROWS, DEGENERATE):
        return
    for _ in range(MOST_SWEEPS if job.usable > job.capacity else 0):
        sweep(job, 0, job.length, 1)
        if absorb(job):
            break
    publish(job)
    label(job, 0, residuals, inliers)
