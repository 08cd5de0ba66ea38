"""`track`: a robust smoother that learns its own noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from inlier.bayes import checks
from inlier.bayes.display import Table, Tabular, abridged
from inlier.bayes.run import SHOWN_STEPS
from inlier.bayes.smoothing import Curve, Smoother, Tuning
from inlier.bayes.steps import gate
from inlier.bayes.times import as_times, elapsed
from inlier.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEWEST_TIMES = 4
FEWEST_TO_REJECT = 8  # Among fewer rows, a wild one cannot be told from a bend.
WILD_SIGMAS = 3.7  # One good row in ten thousand lies beyond this gate.
SUSPECT_SIGMAS = 2.3  # The tighter gate of the first rounds, which lose little by dropping good rows.
MEDIAN_WINDOWS = (7, 41)  # Starts that see through single wild rows, and through bursts of them.
TRIMMING_ROUNDS = 4
LEARNING_ROUNDS = 6
SORTING_ROUNDS = 12
RESOLUTION = 1e-9  # The least noise, as a share of the path's extent.
MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True, repr=False, eq=False)
class Track(Tabular):
    """A smoothed path. Its rows are the caller's, in the caller's order, and its arrays have the shape of `observed`.

    Attributes
    ----------
    times, observed : ndarray
        What was given.
    position, stderr : ndarray
        The path and its standard error, also at rows that were missing or wild.
    velocity, velocity_stderr : ndarray
        Per unit of `times`; per second for dates.
    outliers : ndarray of shape (T,)
        The wild rows, which were left out.
    noise : ndarray of shape (d,), or a number for one coordinate
        The standard deviation of a good reading.
    names : tuple of str
        Of the coordinates.
    """

    times: np.ndarray
    observed: np.ndarray
    position: np.ndarray
    stderr: np.ndarray
    velocity: np.ndarray
    velocity_stderr: np.ndarray
    outliers: np.ndarray
    noise: Any
    names: tuple[str, ...]

    def band(self, level: float = 0.95) -> np.ndarray:
        """The confidence band of `position`, with one more axis at the end for low and high."""
        from scipy.special import ndtri

        margin = ndtri((1 + checks.probability_level(level)) / 2) * self.stderr
        return np.stack([self.position - margin, self.position + margin], axis=-1)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each coordinate over time with its 95 % band, the readings and the outliers.

        Each gets a panel of its own unless `ax` is given. Returns the first.
        """
        from inlier.plots import beliefs

        observed, position, stderr = (a.reshape(len(a), -1) for a in (self.observed, self.position, self.stderr))
        return beliefs.track(self.times, observed, position, stderr, self.outliers, self.names, ax)

    def _table(self) -> Table:
        count = len(self.times)
        position, stderr = self.position.reshape(count, -1), self.stderr.reshape(count, -1)

        def row(t: int) -> Sequence[object]:
            return self.times[t], *map("{:.8g} ± {:.2g}".format, position[t], stderr[t]), "yes" * int(self.outliers[t])

        noise = ", ".join(f"{value:.3g}" for value in np.atleast_1d(self.noise))
        title = f"Track of {count} rows, {self.outliers.sum()} outliers, noise {noise}"
        return Table(title, ("time", *self.names, "outlier"), abridged(count, row, SHOWN_STEPS))


def track(times: ArrayLike, positions: ArrayLike) -> Track:
    """Smooth a path through noise, gaps and wild points, with nothing to set.

    Each coordinate gets the noise level and smoothness that make its readings most likely, so their units may
    differ. A row is an outlier if the other rows predict it badly.

    Parameters
    ----------
    times : T numbers or dates
        They may be uneven, repeated or out of order.
    positions : array of shape (T,) or (T, d)
        NaN marks what is missing. Add rows of NaN to get the path at other times.

    Examples
    --------
    >>> times = np.arange(50.0)
    >>> heights = 2 * times + np.random.default_rng(0).normal(0, 0.1, 50)
    >>> heights[20] = 500
    >>> path = track(times, heights)
    >>> np.flatnonzero(path.outliers), path.velocity[20].round(1).item()
    (array([20]), 2.0)
    """
    times, observed = as_times(times).copy(), checks.floats(positions, "positions")
    if observed.ndim not in (1, 2) or len(observed) != len(times) or observed.shape[1:] == (0,):
        raise InputError(f"positions needs one row for each of the {len(times)} times, but has shape {observed.shape}.")
    order = np.argsort(times, kind="stable")
    clock, columns = elapsed(times)[order], np.atleast_2d(observed[order].T)
    names = _names(positions, len(columns))
    for name, column in zip(names, columns, strict=True):
        distinct = len(np.unique(clock[np.isfinite(column)]))
        if distinct < FEWEST_TIMES:
            raise InputError(f"A track needs readings at {FEWEST_TIMES} different times, but {name!r} has {distinct}.")
    curves, wild = _Path(clock, columns).solve()
    back = np.argsort(order)
    arrays = [np.column_stack(parts)[back].reshape(observed.shape) for parts in zip(*curves.rows, strict=True)]
    noise = curves.noise if observed.ndim == 2 else float(curves.noise[0])
    return Track(times, observed, arrays[0], arrays[1], arrays[2], arrays[3], wild[back], noise, names)


def _names(positions: Any, count: int) -> tuple[str, ...]:
    if hasattr(positions, "columns"):
        return tuple(map(str, positions.columns))
    return (
        ("position",) if count == 1 else tuple("xyz"[:count]) if count <= 3 else tuple(f"x[{i}]" for i in range(count))
    )


class _Curves(NamedTuple):
    rows: list[Curve]
    noise: np.ndarray


class _Path:
    """The search for the wild rows of a path whose rows are in order of time."""

    def __init__(self, clock: np.ndarray, columns: np.ndarray) -> None:
        self.smoother, self.present = Smoother(clock), np.isfinite(columns)
        columns = np.where(self.present, columns, np.nan)
        self.centres = np.nanmedian(columns, axis=1)
        self.columns = columns - self.centres[:, None]
        self.floors = np.array([_least_noise(column[np.isfinite(column)]) for column in columns])
        sizes = self.present.sum(axis=0)
        self.wild_gate, self.suspect_gate = (
            np.array([math.inf, *(gate(size, sigmas) for size in range(1, len(columns) + 1))])[sizes]
            for sigmas in (WILD_SIGMAS, SUSPECT_SIGMAS)
        )

    def solve(self) -> tuple[_Curves, np.ndarray]:
        """The likeliest of the answers that several starts lead to."""
        wild = np.zeros(self.columns.shape[1], dtype=bool)
        if self.present.sum(axis=1).min() < FEWEST_TO_REJECT:
            tunings = self._tune(wild)
        else:
            starts = [wild, *(self._trim(self._far_from_median(window)) for window in MEDIAN_WINDOWS)]
            tunings, wild = max(map(self._settle, starts), key=lambda answer: self._evidence(*answer))
        pairs = zip(self._curves(tunings, wild), self.centres, strict=True)
        curves = [curve._replace(position=curve.position + centre) for curve, centre in pairs]
        return _Curves(curves, np.array([tuning.noise for tuning in tunings])), wild

    def _far_from_median(self, window: int) -> np.ndarray:
        from scipy.ndimage import median_filter

        scores = np.zeros(self.columns.shape)
        for score, column, present, floor in zip(scores, self.columns, self.present, self.floors, strict=True):
            values = column[present]
            misses = np.abs(values - median_filter(values, min(window, len(values) // 2 | 1), mode="mirror"))
            # On a steady slope most rows are their own median, so the steps between rows set the scale too.
            scale = max(MAD_TO_SIGMA * np.median(misses), np.median(np.abs(np.diff(values))), floor)
            score[present] = misses / scale
        return self._allowed(_sum_of_squares(scores) > self.suspect_gate, np.zeros(scores.shape[1], dtype=bool))

    def _trim(self, wild: np.ndarray) -> np.ndarray:
        """Drop rows by the median miss, which the wild rows still included do not inflate."""
        for _ in range(TRIMMING_ROUNDS):
            scores = self._scores(self._tune(wild, rough=True), wild)
            scales = np.clip(MAD_TO_SIGMA * np.nanmedian(np.abs(scores), axis=1, keepdims=True), 0.1, None)
            wild = self._allowed(_sum_of_squares(scores / scales) > self.suspect_gate, wild)
        return wild

    def _settle(self, wild: np.ndarray) -> tuple[list[Tuning], np.ndarray]:
        """Alternate between learning from the good rows and sorting the rows, until nothing changes."""
        tunings = self._tune(wild)
        for _ in range(LEARNING_ROUNDS):
            before, wild = wild, self._sort(tunings, wild)
            if (wild == before).all():
                break
            tunings = self._tune(wild)
        return tunings, wild

    def _sort(self, tunings: list[Tuning], wild: np.ndarray) -> np.ndarray:
        returned = np.zeros_like(wild)
        for _ in range(SORTING_ROUNDS):
            excess = _sum_of_squares(self._scores(tunings, wild)) / self.wild_gate
            # A wild row makes its neighbours look bad, so only the worst of them goes in one round.
            kept = np.flatnonzero(~wild & self.present.any(axis=0))
            padded = np.pad(excess[kept], 1)
            leaving = kept[(excess[kept] > 1) & (excess[kept] >= np.maximum(padded[:-2], padded[2:]))]
            returning = wild & (excess <= 1) & ~returned  # Once only, so that two rows cannot take turns forever.
            proposed = wild & ~returning
            proposed[leaving] = True
            returned |= returning
            if (self._allowed(proposed, wild) == wild).all():
                break
            wild = proposed
        return wild

    def _allowed(self, proposed: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """The proposed outliers, unless they would leave some coordinate too little to learn from."""
        for present in self.present:
            clock = self.smoother.clock[present & ~proposed]
            if len(clock) < present.sum() / 3 or np.count_nonzero(np.diff(clock)) + 1 < FEWEST_TIMES:
                return otherwise
        return proposed

    def _tune(self, wild: np.ndarray, rough: bool = False) -> list[Tuning]:
        pairs = zip(np.where(wild, np.nan, self.columns), self.floors, strict=True)
        return [self.smoother.tune(column, floor, rough) for column, floor in pairs]

    def _curves(self, tunings: list[Tuning], wild: np.ndarray) -> list[Curve]:
        return list(map(self.smoother.smooth, np.where(wild, np.nan, self.columns), tunings))

    def _scores(self, tunings: list[Tuning], wild: np.ndarray) -> np.ndarray:
        """How far each reading is from what the other good rows predict, in standard deviations."""
        scores = []
        for column, curve, tuning in zip(self.columns, self._curves(tunings, wild), tunings, strict=True):
            leverage = np.square(curve.stderr / tuning.noise)
            share = np.where(wild, 1 + leverage, np.maximum(1 - leverage, 1e-9))
            scores.append((column - curve.position) / (tuning.noise * np.sqrt(share)))
        return np.array(scores)

    def _evidence(self, tunings: list[Tuning], wild: np.ndarray) -> float:
        """The log-likelihood of all rows, with the wild ones scattered about the path by a Cauchy law."""
        total, count = sum(tuning.log_likelihood for tuning in tunings), int(wild.sum())
        if not count:
            return total
        share = count / self.present.any(axis=0).sum()
        total += count * (math.log(share) + (1 / share - 1) * math.log1p(-share))
        for column, curve, tuning in zip(self.columns, self._curves(tunings, wild), tunings, strict=True):
            misses = np.abs(column - curve.position)[wild & np.isfinite(column)]
            if len(misses):
                width = max(float(np.median(misses)), tuning.noise)
                total -= (2 * np.log(np.hypot(1, misses / width)) + math.log(math.pi * width)).sum()
        return total


def _sum_of_squares(scores: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.nansum(np.square(scores), axis=0)


def _least_noise(values: np.ndarray) -> float:
    """The noise that rounding alone explains: of floating point, or of a coarse scale such as whole pixels."""
    levels, counts = np.unique(values, return_counts=True)
    common, centre = levels[counts > 2], np.median(values)
    rounding = np.diff(common).min() / math.sqrt(12) if len(common) > 2 else 0.0
    extent = np.quantile(np.abs(values - centre), 0.6) or abs(centre) or 1.0
    return float(max(rounding, RESOLUTION * extent, 4 * np.spacing(abs(centre))))
