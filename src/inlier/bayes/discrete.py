"""Probability mass functions over any outcomes, and joint tables of named variables."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter, namedtuple
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from inlier.bayes import checks, grids
from inlier.bayes.display import Table, Tabular, abridged
from inlier.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Names = str | Sequence[str]
Conditional = Mapping[Any, Any] | Callable[[Any], Any]

MOST_PAIRS = 5_000_000  # Of outcomes, in a joint table or a sum.
PLOTTED_TAIL = 1e-3
PLOTTED_CELLS = 120


class Discrete(Tabular):
    """An immutable probability mass function.

    Parameters
    ----------
    weights : a mapping from outcomes to weights, or a list of weights for the outcomes 0, 1, ...
        They are scaled to sum to 1. Outcomes are anything hashable.
    names : the names of the variables, optional
        With several names it is a joint table, whose outcomes are tuples. Functions get them as named tuples.

    Examples
    --------
    >>> door = Discrete({"open": 0.5, "closed": 0.5})
    >>> round(door.update({"open": 0.6, "closed": 0.3})["open"], 4)
    0.6667
    >>> die = Discrete.uniform(range(1, 7))
    >>> round(36 * (die + die)[7], 9)
    6.0
    """

    __slots__ = ("_gridded", "_masses", "_names", "_outcomes", "_places")
    __array_ufunc__ = None

    def __init__(self, weights: Mapping[Any, float] | ArrayLike, names: Names | None = None) -> None:
        given: Any = weights
        if hasattr(given, "cdf") and not isinstance(given, Discrete):
            raise InputError("For a SciPy distribution, use Discrete.from_scipy(distribution).")
        pairs = dict(given.items() if hasattr(given, "items") else enumerate(checks.vector(given, "weights")))
        if not pairs:
            raise InputError("A distribution needs at least one outcome.")
        self._outcomes: tuple[Any, ...] = tuple(
            key.item() if isinstance(key, np.number | np.str_ | np.bool_) else key for key in pairs
        )
        self._masses = checks.proportions(checks.vector(list(pairs.values()), "The weights"), "The weights")
        self._names, self._gridded = _as_names(names), False
        self._places: dict[Any, int] | None = None
        if len(set(self._names)) < len(self._names):
            raise InputError(f"The names {self._names} must all differ.")
        if len(self._names) > 1 and any(not isinstance(key, tuple) or len(key) != len(self._names) for key in pairs):
            raise InputError(f"With the names {self._names}, each outcome must be a tuple of {len(self._names)}.")

    @classmethod
    def uniform(cls, outcomes: Iterable[Hashable], names: Names | None = None) -> Discrete:
        """Each entry is equally likely, and repeats add up. So this is also the distribution of a sample."""
        return cls(Counter(outcomes), names)

    @classmethod
    def joint(cls, **variables: Discrete) -> Discrete:
        """The joint table of independent variables: `Discrete.joint(red=die, blue=die)`."""
        if len(variables) < 2 or not all(isinstance(part, Discrete) for part in variables.values()):
            raise InputError("Name at least two distributions, as in Discrete.joint(red=die, blue=die).")
        _check_pairs(math.prod(map(len, variables.values())))
        masses = math.prod(np.ix_(*(part._masses for part in variables.values())))
        return cls.from_table(masses, **{name: part._outcomes for name, part in variables.items()})

    @classmethod
    def from_table(cls, table: ArrayLike, /, **outcomes: Iterable[Hashable]) -> Discrete:
        """A joint table from an array, with the outcomes along each axis: `from_table(p, rain=[0, 1], wet=[0, 1])`."""
        array, axes = checks.finite(table, "The table"), [list(dict.fromkeys(axis)) for axis in outcomes.values()]
        if array.shape != tuple(map(len, axes)):
            raise InputError(f"The table has shape {array.shape}. Name each axis and list its distinct outcomes.")
        keys = itertools.product(*axes) if len(axes) != 1 else axes[0]
        return cls(dict(zip(keys, array.ravel().tolist(), strict=True)), tuple(outcomes))

    @classmethod
    def from_scipy(cls, distribution: Any, grid: ArrayLike | None = None, cells: int = grids.CELLS) -> Discrete:
        """A frozen `scipy.stats` distribution. A continuous one goes onto `grid`, or `cells` that suit its shape."""
        points, masses, gridded = grids.discretise(distribution, grid, cells)
        return _build(tuple(points.tolist()), masses, (), gridded)

    @property
    def outcomes(self) -> tuple[Any, ...]:
        """In the order of `probabilities`."""
        return self._outcomes

    @property
    def probabilities(self) -> np.ndarray:
        """Read-only, with a sum of 1."""
        return checks.frozen(self._masses)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the variables."""
        return self._names

    def __getitem__(self, outcome: Any) -> float:
        """The probability of one outcome; 0 for any that is not listed."""
        if self._places is None:
            self._places = {key: place for place, key in enumerate(self._outcomes)}
        return float(self._masses[self._places[outcome]]) if outcome in self._places else 0.0

    def __iter__(self) -> Iterator[Any]:
        return iter(self._outcomes)

    def __len__(self) -> int:
        return len(self._outcomes)

    def items(self) -> Iterator[tuple[Any, float]]:
        """Pairs of an outcome and its probability."""
        return zip(self._outcomes, self._masses.tolist(), strict=True)

    def probability(self, event: Callable[[Any], bool] | None = None, /, **values: Any) -> float:
        """The probability that `event(outcome)` is true and that the named variables have these values."""
        return float(self._masses[self._selects(event, values)].sum())

    def conditional(self, event: Callable[[Any], bool] | None = None, /, **values: Any) -> Discrete:
        """The distribution given an event, or given values of variables, which then drop out of a joint table."""
        selected = self._selects(event, values)
        masses = possible(self._masses[selected])
        given = _build(tuple(itertools.compress(self._outcomes, selected)), masses, self._names, self._gridded)
        rest = [name for name in self._names if name not in values]
        return given.marginal(*rest) if values and rest else given

    def marginal(self, *names: Names) -> Discrete:
        """The distribution of the named variables, in this order."""
        kept = tuple(name for group in names for name in _as_names(group))
        if not kept:
            raise InputError(f"Name the variables to keep, from {self._names}.")
        keys = self._values_of(kept)
        return _gathered([key[0] for key in keys] if len(kept) == 1 else keys, self._masses.tolist(), kept)

    def independent(self, first: Names, second: Names, given: Names = (), tolerance: float = 1e-9) -> bool:
        """Whether two variables, or groups of them, are independent once the `given` ones are known."""
        groups: dict[Any, Counter[Any]] = {}
        columns = (self._values_of(_as_names(names)) for names in (given, first, second))
        for known, left, right, mass in zip(*columns, self._masses.tolist(), strict=True):
            if mass:
                groups.setdefault(known, Counter())[left, right] += mass
        return all(_dependence(Discrete(group, ("left", "right"))) <= tolerance for group in groups.values())

    def update(self, likelihood: Conditional | ArrayLike) -> Discrete:
        """Bayes' rule. `likelihood` is P(evidence | outcome): a mapping, a function, or a list in order."""
        values = self._likelihood(likelihood)
        return self._with(possible(self._masses * (values / (values.max() or 1.0))))

    def evidence(self, likelihood: Conditional | ArrayLike) -> float:
        """The total probability of the evidence that `update` would take."""
        return float(self._masses @ self._likelihood(likelihood))

    def extend(self, name: str, conditional: Conditional) -> Discrete:
        """The joint table with one more variable, whose distribution for each outcome `conditional` gives."""
        if not self._names:
            raise InputError('Name this variable first, as in Discrete(weights, names="rain").')
        keys, masses = self._branches(conditional)
        joined = [(*old, new) if len(self._names) > 1 else (old, new) for old, new in keys]
        return _gathered(joined, masses, (*self._names, name))

    def predict(self, conditional: Conditional) -> Discrete:
        """Total probability: the distribution of what follows, whose distribution for each outcome is given."""
        keys, masses = self._branches(conditional)
        return _gathered([new for _, new in keys], masses)

    def map(self, function: Callable[[Any], Hashable]) -> Discrete:
        """The distribution of `function(outcome)`."""
        result = _gathered([function(outcome) for outcome in self._arguments()], self._masses.tolist())
        result._gridded = self._gridded and len(result) > len(self) / 4 and _are_numbers(result._outcomes)
        return result

    def expectation(self, function: Callable[[Any], Any] | None = None) -> Any:
        """The mean of `function(outcome)`, or of the outcomes themselves; an array for tuples."""
        outcomes = self._outcomes if function is None else [function(outcome) for outcome in self._arguments()]
        mean = np.tensordot(self._masses, _numbers(outcomes), 1)
        return mean if mean.ndim else float(mean)

    @property
    def mean(self) -> Any:
        """A number, or one for each variable."""
        return self.expectation()

    @property
    def cov(self) -> np.ndarray:
        """The covariance matrix, with a row for each variable."""
        offsets = (_numbers(self._outcomes) - self.mean).reshape(len(self), -1) * np.sqrt(self._masses)[:, None]
        return offsets.T @ offsets

    @property
    def variance(self) -> Any:
        """A number, or one for each variable."""
        variances = self.cov.diagonal()
        return variances if isinstance(self._outcomes[0], tuple) else float(variances[0])

    @property
    def std(self) -> Any:
        """The square root of `variance`."""
        return self.variance**0.5

    def covariance(self, first: str, second: str) -> float:
        """The covariance of two named variables."""
        return float(_gathered(self._values_of((first, second)), self._masses.tolist()).cov[0, 1])

    @property
    def mode(self) -> Any:
        """The likeliest outcome; on a grid, the one of highest density."""
        if not self._gridded or len(self) == 1:
            return self._outcomes[int(self._masses.argmax())]
        points, masses = self._sorted()
        return float(points[np.argmax(masses / np.gradient(points))])

    def cdf(self, x: ArrayLike) -> Any:
        """The probability of a number up to and including `x`. On a grid, each mass is spread over its cell."""
        points, masses = self._sorted()
        edges, below = grids.cumulative(points, masses)
        limits = checks.floats(x, "x")
        return np.interp(limits, edges, below) if self._gridded else below[np.searchsorted(points, limits, "right")]

    def quantile(self, share: ArrayLike) -> Any:
        """The least number whose `cdf` reaches `share`."""
        (points, masses), shares = self._sorted(), checks.finite(share, "share")
        if (shares < 0).any() or (shares > 1).any():
            raise InputError("share must lie from 0 to 1.")
        edges, below = grids.cumulative(points, masses)
        return (
            np.interp(shares, below, edges) if self._gridded else points[np.searchsorted(below[1:-1], shares - 1e-12)]
        )

    def sample(self, count: int | None = None, seed: int | np.random.Generator | None = 0) -> Any:
        """One outcome, or a list of `count`. Pass a generator for new draws each time."""
        size = 1 if count is None else checks.positive_count(count, "count")
        draws = [self._outcomes[k] for k in np.random.default_rng(seed).choice(len(self), size, p=self._masses)]
        return draws[0] if count is None else draws

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw bars; a density for a grid; a shaded table for two variables."""
        from inlier.plots import beliefs

        name = ", ".join(self._names) or "outcome"
        if self._gridded and len(self) > 1:
            edges = np.linspace(self.quantile(PLOTTED_TAIL), self.quantile(1 - PLOTTED_TAIL), PLOTTED_CELLS + 1)
            return beliefs.density((edges[1:] + edges[:-1]) / 2, np.diff(self.cdf(edges)) / np.diff(edges), name, ax)
        if len(self._names) == 2:
            rows, columns = (self.marginal(name)._outcomes for name in self._names)
            _check_pairs(len(rows) * len(columns))
            table = np.array([[self[row, column] for column in columns] for row in rows])
            return beliefs.table(table, rows, columns, self._names, ax)
        return beliefs.masses(self._outcomes, self._masses, name, ax)

    def combine(self, other: Any, operation: Callable[[Any, Any], Hashable]) -> Discrete:
        """The distribution of `operation(a, b)` for independent draws from this and `other`, or a constant `other`."""
        other = other if isinstance(other, Discrete) else Discrete({other: 1})
        _check_pairs(len(self) * len(other))
        keys = [operation(a, b) for a in self._outcomes for b in other._outcomes]
        return _gathered(keys, np.outer(self._masses, other._masses).ravel().tolist())

    def _arithmetic(self, other: Any, operation: Callable[[Any, Any], Any]) -> Discrete:
        if not isinstance(other, Discrete | Real):
            return NotImplemented
        other = other if isinstance(other, Discrete) else Discrete({other: 1})
        if not (_are_numbers(self._outcomes) and _are_numbers(other._outcomes)):
            raise InputError("Arithmetic needs outcomes that are numbers. For others, use map() or combine().")
        if not any(isinstance(outcome, float) for outcome in self._outcomes + other._outcomes):
            return self.combine(other, operation)  # Python's integers and fractions are exact at any size.
        _check_pairs(len(self) * len(other))
        gridded, masses = self._gridded or other._gridded, np.outer(self._masses, other._masses).ravel()
        points, masses = grids.combine(operation, _numbers(self._outcomes), _numbers(other._outcomes), masses, gridded)
        return _build(tuple(points.tolist()), masses, (), gridded)

    def __add__(self, other: Any) -> Discrete:
        """The sum with a constant, or with an independent draw. So `die + die` is not `2 * die`."""
        return self._arithmetic(other, operator.add)

    def __sub__(self, other: Any) -> Discrete:
        return self._arithmetic(other, operator.sub)

    def __mul__(self, other: Any) -> Discrete:
        return self._arithmetic(other, operator.mul)

    def __truediv__(self, other: Any) -> Discrete:
        return (self * 1.0)._arithmetic(other, operator.truediv)

    def __neg__(self) -> Discrete:
        return self * -1

    def __rsub__(self, other: Any) -> Discrete:
        return -self + other

    def __rtruediv__(self, other: Any) -> Discrete:
        return Discrete({other: 1}) / self

    __radd__, __rmul__ = __add__, __mul__

    def _with(self, masses: np.ndarray) -> Discrete:
        return _build(self._outcomes, masses, self._names, self._gridded)

    def _arguments(self) -> Iterable[Any]:
        """The outcomes as users' functions get them."""
        if len(self._names) < 2:
            return self._outcomes
        outcome_type: Any = namedtuple("Outcome", self._names, rename=True)  # type: ignore[misc]
        return map(outcome_type._make, self._outcomes)

    def _values_of(self, names: Sequence[str]) -> list[tuple[Any, ...]]:
        for name in names:
            if name not in self._names:
                raise InputError(f"There is no variable {name!r}. The names are {self._names}.")
        places = [self._names.index(name) for name in names]
        rows = self._outcomes if len(self._names) > 1 else zip(self._outcomes)
        return [tuple(row[place] for place in places) for row in rows]

    def _selects(self, event: Callable[[Any], bool] | None, values: dict[str, Any]) -> np.ndarray:
        if event is not None and not callable(event):
            raise InputError("An event is a function of the outcome, such as lambda x: x > 3, or name=value.")
        wanted = tuple(values.values())
        pairs = zip(self._values_of(tuple(values)), self._arguments(), strict=True)
        return np.array([key == wanted and (event is None or bool(event(outcome))) for key, outcome in pairs])

    def _each(self, given: Conditional, name: str) -> list[Any]:
        """The entry of a mapping, or the result of a function, for each outcome."""
        if callable(given):
            return [given(outcome) for outcome in self._arguments()]
        if not hasattr(given, "items"):
            raise InputError(f"{name} must be a mapping from outcomes, or a function of the outcome.")
        entries = dict(given.items())
        for outcome in self._outcomes:
            if outcome not in entries:
                raise InputError(f"{name} has no entry for the outcome {outcome!r}. Give one for every outcome.")
        return [entries[outcome] for outcome in self._outcomes]

    def _likelihood(self, likelihood: Any) -> np.ndarray:
        if callable(likelihood) or hasattr(likelihood, "items"):
            likelihood = self._each(likelihood, "The likelihood")
        return checked_likelihood(likelihood, len(self))

    def _branches(self, conditional: Conditional) -> tuple[list[tuple[Any, Any]], list[float]]:
        keys, masses = [], []
        for (old, mass), branch in zip(self.items(), self._each(conditional, "The conditional"), strict=True):
            for new, share in (branch if isinstance(branch, Discrete) else Discrete(branch)).items():
                keys.append((old, new))
                masses.append(mass * share)
            _check_pairs(len(keys))
        return keys, masses

    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        if not _are_numbers(self._outcomes):
            raise InputError("This needs outcomes that are single numbers. Use marginal() or map() first.")
        return grids.merge(_numbers(self._outcomes), self._masses)

    def _table(self) -> Table:
        def row(place: int) -> tuple[Any, ...]:
            outcome = self._outcomes[place]
            return *(outcome if len(self._names) > 1 else [outcome]), self._masses[place]

        header = (*(self._names or ["outcome"]), "probability")
        return Table(f"Discrete, {len(self)} outcomes", header, abridged(len(self), row))


def checked_likelihood(values: Any, count: int) -> np.ndarray:
    """One number for each outcome."""
    array = checks.finite(values, "The likelihood").ravel()
    if len(array) != count or array.min() < 0:
        raise InputError(f"The likelihood must give {count} numbers, one for each outcome, and none may be negative.")
    return array


def possible(masses: np.ndarray, where: str = "") -> np.ndarray:
    """The masses that evidence has left, provided that there are any."""
    if not masses.any():
        raise InputError(
            f"The evidence{where} has probability zero, so nothing can be conditioned on it. "
            "Check it, or give the outcomes that could explain it some probability."
        )
    return masses


def _build(outcomes: tuple[Any, ...], masses: np.ndarray, names: tuple[str, ...], gridded: bool) -> Discrete:
    result = object.__new__(Discrete)
    result._outcomes, result._masses = outcomes, checks.proportions(masses, "The weights")
    result._names, result._gridded, result._places = names, gridded, None
    return result


def _gathered(keys: Sequence[Any], masses: Sequence[float], names: Names | None = None) -> Discrete:
    totals: dict[Any, float] = {}
    for key, mass in zip(keys, masses, strict=True):
        totals[key] = totals.get(key, 0.0) + mass
    return Discrete(dict(sorted(totals.items())) if _are_numbers(totals) else totals, names)


def _dependence(pair: Discrete) -> float:
    """The total variation between a table and the product of its marginals."""
    left, right = pair.marginal("left"), pair.marginal("right")
    return sum(max(mass - left[a] * right[b], 0.0) for (a, b), mass in pair.items())


def _as_names(names: Names | None) -> tuple[str, ...]:
    return (
        ()
        if names is None
        else tuple(names)
        if isinstance(names, Iterable) and not isinstance(names, str)
        else (names,)
    )


def _are_numbers(outcomes: Iterable[Any]) -> bool:
    return all(isinstance(outcome, Real) for outcome in outcomes)


def _numbers(outcomes: Sequence[Any]) -> np.ndarray:
    try:
        if np.asarray(outcomes).dtype.kind != "U":
            return checks.floats(outcomes, "outcomes")
    except ValueError:
        pass
    raise InputError(
        f"This needs numbers, but the outcomes are such as {outcomes[0]!r}. Use marginal() or map() first."
    )


def _check_pairs(count: int) -> None:
    if count > MOST_PAIRS:
        raise InputError(
            f"This would make {count:,} combinations, and the limit is {MOST_PAIRS:,}. Use fewer outcomes."
        )
