"""How accurate and how honest the default method is, on synthetic data: python benchmarks/accuracy.py

The data are those of the contract suite, in a box 1,000 wide, with seeds that no test uses.
"""

import sys
from pathlib import Path

import numpy as np

import inlier

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from specimens import BOX, error_of, rows_of
from specimens.basic import SPECIMENS

FIRST_SEED = 2_000_000


def attempt(specimen, data, **keywords):
    try:
        return specimen.fit(data, **keywords)
    except inlier.NoFit:
        return None


def against_oracle(specimen, outliers, runs=200):
    """Error and noise over those of least squares on the true inliers, for 600 rows with noise from 0.01 to 10."""
    errors, noises = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        noise = 10 ** np.random.default_rng(seed).uniform(-2, 1)
        data, exact, true = specimen.sample(seed, 600, noise, outliers)
        fit, oracle = specimen.fit(data), specimen.fit(rows_of(data, true), method="ls")
        errors.append([error_of(fit.model, exact) / noise, error_of(oracle.model, exact) / noise])
        noises.append(fit.noise / noise)
    ours, best = np.mean(errors, axis=0)
    return ours / best, np.mean(noises)


def coverage(specimen, n, outliers, threshold=None, runs=500):
    covered = []
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        data, exact, _ = specimen.sample(seed, n, 1.0, outliers)
        if fit := attempt(specimen, data, threshold=threshold):
            truth, (low, high) = specimen.fit(exact, method="ls").params, fit.interval().T
            varies = (fit.stderr > 1e-14) & ~np.char.startswith(fit.param_names, "point")
            covered.append(((low <= truth) & (truth <= high))[varies].mean())
    return np.mean(covered)


def few_rows_rejected(specimen, runs=100):
    sizes = range(specimen.sample_size, 21)
    fits = [attempt(specimen, specimen.sample(FIRST_SEED + 50 * k + n, n)[0]) for n in sizes for k in range(runs)]
    return np.mean([fit is None or not fit.inliers.all() for fit in fits])


def accepted(specimen, draw, runs=240):
    rng, widths = np.random.default_rng(FIRST_SEED), [array.shape[1] for array in specimen.sample(0, 9)[0]]
    tables = (draw(rng, (20, 50, 200, 1000)[run // 2 % 4], sum(widths)) for run in range(runs))
    sets = (np.split(table, np.cumsum(widths)[:-1], axis=1) for table in tables)
    return np.mean([bool(attempt(specimen, data, threshold=(None, 3.0)[run % 2])) for run, data in enumerate(sets)])


def structureless(rng, n, width):
    kinds = rng.uniform(0, BOX, (n, width)), rng.normal(0, 100, (n, width))
    return (*kinds, np.repeat(kinds[0], 3, axis=0))[rng.integers(3)]


def clumps(rng, n, width):
    centres = rng.uniform(0, BOX, (rng.integers(2, 7), width))
    return rng.normal(centres[rng.integers(len(centres), size=n)], 10 ** rng.uniform(0.5, 1.7))


if __name__ == "__main__":
    print("| Model | Error | Noise | Coverage | Tight threshold | Few rows | Structureless | Clumps |")
    print("| --- " * 8 + "|")
    for specimen in SPECIMENS:
        ratios, noises = zip(*(against_oracle(specimen, share) for share in (0.0, 0.4, 0.8)), strict=True)
        covers = [100 * coverage(specimen, n, share) for n, share in ((30, 0.0), (30, 0.5), (2000, 0.5))]
        cells = [
            specimen.label,
            " / ".join(f"{ratio:.2f}" for ratio in ratios),
            f"{min(noises):.2f} to {max(noises):.2f}",
            f"{min(covers):.1f} to {max(covers):.1f} %",
            f"{100 * coverage(specimen, 200, 0.3, 2.0):.1f} %",
            f"{100 * few_rows_rejected(specimen):.1f} %",
            *(
                "" if specimen.is_regression else f"{100 * accepted(specimen, d):.1f} %"
                for d in (structureless, clumps)
            ),
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
