import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse

import inlier


def loss(residuals, q):
    return np.maximum(q * residuals, (q - 1) * residuals).sum()


def programme(x, y, q):
    """The least loss, from the dual linear programme."""
    columns = sparse.csr_array(np.column_stack([np.ones(len(y)), x]).T)
    return -optimize.linprog(-y, A_eq=columns, b_eq=np.zeros(columns.shape[0]), bounds=(q - 1, q)).fun


def test_stackloss_has_its_known_l1_fit(data):
    table = pd.read_csv(data / "tables" / "stackloss.csv").to_numpy()[:, 1:]
    fit = inlier.fit("linear", table[:, :-1], table[:, -1], method="l1")
    np.testing.assert_allclose(fit.params, [-39.689855, 0.831884, 0.573913, -0.060870], atol=1e-6)
    assert fit.inliers.all()


@pytest.mark.parametrize("q", [0.05, 0.25, 0.5, 0.9])
def test_engel_quantiles_match_a_programme_and_statsmodels(data, q):
    x, y = pd.read_csv(data / "tables" / "engel.csv").to_numpy()[:, 1:].T
    fit = inlier.fit("linear", x, y, method=inlier.Quantile(q))
    assert loss(fit.residuals, q) == pytest.approx(programme(x, y, q), rel=1e-11)
    np.testing.assert_allclose(fit.params, sm.QuantReg(y, sm.add_constant(x)).fit(q).params, rtol=1e-3)


def awkward(kind, rng, n):
    x = rng.normal(size=(n, 3))
    if kind == "ties":
        return np.round(x), np.round(x.sum(axis=1) + rng.normal(size=n))
    if kind == "dummies":
        return np.eye(4)[rng.choice(4, n, p=[0.9, 0.05, 0.04, 0.01])][:, 1:], rng.integers(0, 4, n) * 1.0
    if kind == "mostly exact":
        return x, x.sum(axis=1) + 100 * (rng.random(n) < 0.2)
    return x * rng.lognormal(0, 2, (n, 1)), x.sum(axis=1) + rng.standard_cauchy(n)


@pytest.mark.parametrize("kind", ["ties", "dummies", "mostly exact", "heavy tails"])
@pytest.mark.parametrize(("n", "q"), [(30, 0.5), (400, 0.01), (6000, 0.5), (6000, 0.97)])
def test_awkward_data_reach_the_optimum(kind, n, q):
    x, y = awkward(kind, np.random.default_rng(n), n)
    fit = inlier.fit("linear", x, y, method=inlier.Quantile(q))
    assert loss(fit.residuals, q) == pytest.approx(programme(x, y, q), rel=1e-10)
    assert np.isfinite(fit.stderr).all()


def test_the_size_of_an_outlier_does_not_matter():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 101))
    fits = [inlier.fit("linear", x, np.append(y[:-1], wild), method="l1") for wild in (10, 1e15, 1e300)]
    for fit in fits[1:]:
        np.testing.assert_allclose(fit.interval(), fits[0].interval(), rtol=1e-9)


@pytest.mark.parametrize(("n", "q", "fanning"), [(30, 0.5, 0), (300, 0.5, 1), (300, 0.9, 0)])
def test_intervals_cover(n, q, fanning):
    rng, covered = np.random.default_rng(1), []
    truth = np.array([1, fanning]) * (1.2815516 if q == 0.9 else 0)
    for _ in range(200):
        x = rng.uniform(0, 5, n)
        low, high = inlier.fit("linear", x, rng.normal(0, 1 + fanning * x), method=inlier.Quantile(q)).interval().T
        covered.append((low < truth) & (truth < high))
    assert 0.91 < np.mean(covered) < 0.985


@pytest.mark.parametrize("q", [0.5, 0.8])
def test_a_circle_reaches_a_least_loss(q):
    rng = np.random.default_rng(2)
    angle = rng.uniform(0, 5, 200)
    points = (10 + rng.laplace(0, 0.1, (200, 1))) * np.column_stack([np.cos(angle), np.sin(angle)])
    fit = inlier.fit("circle", points, method=inlier.Quantile(q))
    search = optimize.minimize(
        lambda p: loss(np.hypot(*(points - p[:2]).T) - p[2], q), fit.params, method="Nelder-Mead"
    )
    assert loss(fit.residuals, q) <= search.fun * (1 + 1e-9)
    assert (fit.residuals < 0).mean() == pytest.approx(q, abs=0.02)
    assert 0.003 < fit.stderr[2] < 0.03


def test_matches_have_only_the_median():
    rng = np.random.default_rng(3)
    src = rng.uniform(0, 100, (100, 2))
    dst = src + rng.standard_t(2, (100, 2))
    fit = inlier.fit("translation", src, dst, method="l1")
    search = optimize.minimize(lambda t: np.hypot(*(dst - src - t).T).sum(), [0, 0], tol=1e-10)
    assert fit.residuals.sum() == pytest.approx(search.fun, rel=1e-9)
    assert 0.08 < fit.stderr.max() < 0.25
    with pytest.raises(inlier.InputError, match="no sign"):
        inlier.fit("translation", src, dst, method=inlier.Quantile(0.9))


@pytest.mark.parametrize("q", [0, 1, 50, np.nan, "half"])
def test_a_wrong_level_is_refused(q):
    with pytest.raises(inlier.InputError, match="between 0 and 1"):
        inlier.Quantile(q)
