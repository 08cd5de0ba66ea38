"""The compiled steps of every Gaussian filter, in square-root form.

A belief is `x = mean + root @ w` with w standard normal, so its covariance `root @ root.T` cannot turn negative.
A motion or sensor, once linearised, is `y = value + spread @ (noise, w)`. Each step stacks such rows in `work`
and triangularises them.

For smoothing, `mean` and `root` have n more rows, which follow the w of the step before. The backward pass then
needs no inverse, and holds for singular covariances.
"""

import math

import numpy as np

from inlier.compiled import kernel, routine

Array = np.ndarray

TURN = 2 * math.pi
LOG_TURN = math.log(TURN)
TINY = 1e-300  # Variances below this have no finite inverse to speak of.
DEPENDENT = 1e-28  # A reading with less than this share of its variance to itself repeats the ones before it.
CONTRADICTION = 1e-9  # A reading that was certain may miss by this share of its size, from rounding alone.
GATE_SIGMAS = 3.09  # One good reading in a thousand lies beyond the gate.
DOUBT = 0.5  # Each outlier adds this share to the belief's variance in the directions that it observes.
SETTLED = 2e-15  # A root that moves by less than this share in a step has reached its fixed point.

# A step's report: the squared innovation, the log of the predicted density at its peak, the reading's weight, and
# from there on the whitened innovation.
NIS, LOG_PEAK, WEIGHT, WHITE = range(4)


@routine(inline=True)
def wrap(angle: float) -> float:
    """The same direction, from -pi to pi. From Python it takes arrays too."""
    return angle - TURN * np.rint(angle / TURN)


@routine
def gate(size: int, sigmas: float) -> float:
    """The chi-square quantile as far out as `sigmas` are on a normal curve (Wilson and Hilferty)."""
    variance = 2 / (9 * size)
    return size * (1 - variance + sigmas * math.sqrt(variance)) ** 3


@routine
def trust(nis: float, size: int) -> float:
    """The weight of a reading in a robust filter: 1 up to the gate, then falling fast."""
    limit = gate(size, GATE_SIGMAS)
    return 1.0 if nis <= limit else (limit / nis) ** 2


@routine
def triangularise(work: Array, rows: int, columns: int, readings: int, root: Array) -> None:
    """Write the lower triangular `root` with the same row products as `work`, by modified Gram-Schmidt.

    Those of the first `readings` rows that depend on earlier rows get a pivot of exactly 0.
    """
    for i in range(rows):
        square = 0.0
        for k in range(columns):
            square += work[i, k] * work[i, k]
        if i < readings:
            for k in range(i):
                if square < DEPENDENT * root[i, k] * root[i, k]:
                    square = 0.0
        inverse = 1 / square if square > TINY else 0.0
        length = 0.0 if square <= TINY else math.sqrt(square)
        root[i, i] = length
        for j in range(i + 1, rows):
            share = 0.0
            for k in range(columns):
                share += work[i, k] * work[j, k]
            share *= inverse
            root[j, i], root[i, j] = share * length, 0.0
            for k in range(columns):
                work[j, k] -= share * work[i, k]


@routine(inline=True)
def _apply(matrix: Array, mean: Array, value: Array) -> None:
    for i in range(matrix.shape[0]):
        total = 0.0
        for k in range(matrix.shape[1]):
            total += matrix[i, k] * mean[k]
        value[i] = total


@routine
def _spread(matrix: Array, noise: Array, root: Array, work: Array) -> None:
    """Write the spread of a linear model into the first rows of `work`."""
    size, states = matrix.shape
    for i in range(size):
        for j in range(size):
            work[i, j] = noise[i, j]
        for j in range(states):
            total = 0.0
            for k in range(states):
                total += matrix[i, k] * root[k, j]
            work[i, size + j] = total


@routine
def _copy(source: Array, rows: int, columns: int, target: Array) -> None:
    for i in range(rows):
        for j in range(columns):
            target[i, j] = source[i, j]


@routine
def _move_root(work: Array, states: int, noises: int, root: Array) -> None:
    """Make `root` that of the next state, whose spread is in `work`."""
    for i in range(states, len(root)):
        for j in range(noises + states):
            work[i, j] = 1.0 if j - noises == i - states else 0.0
    triangularise(work, len(root), noises + states, 0, root)


@routine(inline=True)
def _move_mean(value: Array, angles: Array, mean: Array) -> None:
    for i in range(len(angles)):
        mean[i] = wrap(value[i]) if angles[i] else value[i]
    for i in range(len(angles), len(mean)):
        mean[i] = 0.0


@routine
def _join(work: Array, reading: Array, states: int, noises: int, root: Array, joint: Array) -> None:
    """Write the root of (reading, state), [[innovation root, 0], [gain, posterior root]], from the reading's spread."""
    size, rows = len(reading), len(root)
    for i in range(size):
        for j in range(noises + states if math.isfinite(reading[i]) else 0, noises + rows):
            work[i, j] = 0.0  # A missing reading is a row of zeros, on which nothing comes to depend.
    for i in range(rows):
        for j in range(noises + rows):
            work[size + i, j] = root[i, j - noises] if j >= noises else 0.0
    triangularise(work, size + rows, noises + rows, size, joint)
    for i in range(rows):
        for j in range(rows):
            root[i, j] = joint[size + i, size + j]


@routine(inline=True)
def _assess(reading: Array, value: Array, angles: Array, joint: Array, robust: bool, report: Array) -> None:
    """Fill the report, with zeros for missing parts of the innovation."""
    nis, log_scale, present = 0.0, 0.0, 0
    for i in range(len(reading)):
        white = 0.0
        if math.isfinite(reading[i]):
            present += 1
            miss = wrap(reading[i] - value[i]) if angles[i] else reading[i] - value[i]
            for k in range(i):
                miss -= joint[i, k] * report[WHITE + k]
            if joint[i, i] != 0:
                white = miss / joint[i, i]
                log_scale += LOG_TURN / 2 + math.log(joint[i, i])
            elif abs(miss) > CONTRADICTION * (abs(reading[i]) + abs(value[i])):
                nis = math.inf
        report[WHITE + i] = white
        nis += white * white
    report[NIS], report[LOG_PEAK] = nis if present else math.nan, -log_scale
    report[WEIGHT] = trust(nis, present) if robust and present else 1.0


@routine
def _soften(work: Array, joint: Array, report: Array, states: int, noises: int, root: Array) -> None:
    """Give back the certainty that an outlier should not bring, and add doubt in the directions that it observes.

    The doubt compounds, so a sensor that keeps disagreeing is believed in the end.
    """
    size, rows = len(report) - WHITE, len(root)
    for i in range(size):
        for j in range(states):
            work[i, j] = work[i, noises + j] / joint[i, i] if joint[i, i] > 0 else 0.0
    # Dividing the gain by this root gives the gain of a noiseless sensor: the part of the belief that is observed.
    triangularise(work, size, states, size, joint)
    withheld = math.sqrt(1 - report[WEIGHT])
    for i in range(rows):
        for j in range(size + rows):
            work[i, size + j] = joint[size + i, j] * (withheld if j < size else 1.0)
        for j in range(size):
            doubt = math.sqrt(DOUBT) * work[i, size + j]
            for k in range(j):
                doubt -= joint[j, k] * work[i, k]
            work[i, j] = doubt / joint[j, j] if i < states and joint[j, j] > 0 else 0.0
    triangularise(work, rows, 2 * size + rows, 0, root)


@routine(inline=True)
def _shift(joint: Array, report: Array, reading: Array, angles: Array, mean: Array) -> None:
    """Correct the mean, then mark the missing parts of the report."""
    size = len(reading)
    for i in range(len(mean)):
        correction = 0.0
        for j in range(size):
            correction += joint[size + i, j] * (report[WEIGHT] * report[WHITE + j])
        mean[i] += correction
    for i in range(len(angles)):
        if angles[i]:
            mean[i] = wrap(mean[i])
    for j in range(size):
        if not math.isfinite(reading[j]):
            report[WHITE + j] = math.nan


@routine(inline=True)
def _outer(root: Array, cov: Array) -> None:
    for i in range(len(cov)):
        for j in range(i + 1):
            total = 0.0
            for k in range(len(cov)):
                total += root[i, k] * root[j, k]
            cov[i, j] = cov[j, i] = total


@routine(inline=True)
def _is_finite(mean: Array, root: Array) -> bool:
    total = 0.0
    for i in range(len(mean)):
        total += 0 * mean[i] + 0 * root[i, i]
    return total == 0


@kernel
def advance(model: Array, noise: Array, value: Array, angles: Array, mean: Array, root: Array) -> bool:
    """Predict in place, and say whether the belief is still finite.

    A linear motion gives its matrix as `model`, the root of its `noise`, and the push of the controls as `value`.
    Any other gives its whole spread as `model`, an empty `noise`, and the next mean as `value`.
    """
    states = len(model)
    noises = len(noise) or model.shape[1] - states
    work = np.empty((len(root) + 1, noises + states))
    moved = work[len(root)]
    if len(noise):
        _spread(model, noise, root, work)
        _apply(model, mean, moved)
    else:
        _copy(model, states, noises + states, work)
    for i in range(states):
        moved[i] = value[i] + (moved[i] if len(noise) else 0.0)
    _move_mean(moved, angles, mean)
    _move_root(work, states, noises, root)
    return _is_finite(mean, root)


@kernel
def absorb(
    model: Array,
    noise: Array,
    value: Array,
    reading: Array,
    reading_angles: Array,
    angles: Array,
    robust: bool,
    mean: Array,
    root: Array,
    report: Array,
) -> bool:
    """Update in place, and say whether the belief is still finite.

    The sensor is given as the motion is to `advance`, but a linear one's `value` is not read.
    """
    size, states, rows = len(reading), len(angles), len(root)
    noises = len(noise) or model.shape[1] - states
    scratch = np.empty((2, size + rows + 1, size + noises + rows))
    work, joint = scratch[0], scratch[1]
    expected = work[size + rows] if len(noise) else value
    if len(noise):
        _spread(model, noise, root, work)
        _apply(model, mean, expected)
    else:
        _copy(model, size, noises + states, work)
    _join(work, reading, states, noises, root, joint)
    _assess(reading, expected, reading_angles, joint, robust, report)
    if report[WEIGHT] < 1:
        _soften(work, joint, report, states, noises, root)
    _shift(joint, report, reading, angles, mean)
    return _is_finite(mean, root)


@routine
def _has_settled(root: Array, before: Array) -> bool:
    for i in range(len(root)):
        largest, change = 0.0, 0.0
        for j in range(i + 1):
            largest, change = max(largest, abs(root[i, j])), max(change, abs(root[i, j] - before[i, j]))
        if change > SETTLED * largest:
            return False
    return True


@kernel(allocates=False)
def filter_linear(
    start: int,
    stop: int,
    motions: tuple[Array, ...],
    sensors: tuple[Array, ...],
    readings: Array,
    robust: bool,
    belief: tuple[Array, Array],
    scratch: Array,
    record: tuple[Array, Array, Array],
) -> None:
    """Run steps `start` to `stop` of a linear system. Records covariances, or roots if there are rows for smoothing.

    `motions` and `sensors` are tables of distinct models, with the entry that each step uses.
    """
    motion_of, transitions, motion_noises, pushes, angles = motions
    sensor_of, sensor_matrices, sensor_noises, reading_angles = sensors
    (mean, root), (means, squares, reports) = belief, record
    work, joint, before, value = scratch[0], scratch[1], scratch[2], scratch[3, 0]
    states, size, rows, settled = len(angles), readings.shape[1], len(root), False
    for t in range(start, stop):
        reading, report, sensor = readings[t], reports[t], sensor_of[t]
        repeats = t > 1 and motion_of[t - 1] == motion_of[t - 2] and sensor == sensor_of[t - 1]
        for i in range(size):
            repeats = repeats and math.isfinite(reading[i]) == math.isfinite(readings[t - 1, i])
        settled = settled and repeats  # Then the gain and the root stay as they are, and only the mean moves.
        if repeats and not settled:
            _copy(root, rows, rows, before)
        if t > 0:
            _apply(transitions[motion_of[t - 1]], mean, value)
            for i in range(pushes.shape[1]):
                value[i] += pushes[t - 1, i]
            _move_mean(value, angles, mean)
        if t > 0 and not settled:
            _spread(transitions[motion_of[t - 1]], motion_noises[motion_of[t - 1]], root, work)
            _move_root(work, states, states, root)
        if not settled:
            _spread(sensor_matrices[sensor], sensor_noises[sensor], root, work)
            _join(work, reading, states, size, root, joint)
            settled = repeats and _has_settled(root, before)
        _apply(sensor_matrices[sensor], mean, value)
        _assess(reading, value, reading_angles[sensor], joint, robust, report)
        if report[WEIGHT] < 1:
            _soften(work, joint, report, states, size, root)
            settled = False
        _shift(joint, report, reading, angles, mean)
        for i in range(rows):
            means[t, i] = mean[i]
        if rows > states:
            _copy(root, rows, rows, squares[t])
        else:
            _outer(root, squares[t])


@kernel(allocates=False)
def smooth_back(
    start: int, stop: int, means: Array, roots: Array, angles: Array, scratch: Array, smoothed: Array, covs: Array
) -> None:
    """Smooth steps `stop - 1` down to `start`. `scratch[0]` carries the root of w, with its mean in the row below."""
    states = len(angles)
    white, work = scratch[0], scratch[1]
    for t in range(stop - 1, start - 1, -1):
        for i in range(2 * states):
            total = means[t, i]
            for k in range(states):
                total += roots[t, i, k] * white[states, k]
            work[i, 2 * states] = total
            for j in range(states):
                total = 0.0
                for k in range(j, states):
                    total += roots[t, i, k] * white[k, j]
                work[i, j], work[i, states + j] = total, roots[t, i, states + j]
        _outer(work, covs[t])
        for i in range(states):
            smoothed[t, i] = wrap(work[i, 2 * states]) if angles[i] else work[i, 2 * states]
            white[states, i] = work[states + i, 2 * states]
            for j in range(2 * states):
                work[i, j] = work[states + i, j]
        triangularise(work, states, 2 * states, 0, white)
