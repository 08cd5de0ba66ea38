import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import inlier


def test_yorks_line(data):
    x, y, wx, wy = pd.read_csv(data / "tables" / "pearson_york.csv")[["x", "y", "wx", "wy"]].to_numpy().T
    method = inlier.Orthogonal(x_error=wx**-0.5, y_error=wy**-0.5)
    for model, options in [("linear", {}), ("polynomial", {"degree": 1}), ("curve", {"function": "a + b*x"})]:
        fit = inlier.fit(model, x, y, method=method, **options)
        np.testing.assert_allclose(fit.params, [5.4799102, -0.4805334], atol=5e-8)
        np.testing.assert_allclose(fit.stderr, [0.29497, 0.05799], atol=1e-5)
        assert fit.reduced_chi_square * fit.dof == pytest.approx(11.866353, abs=1e-6)
        np.testing.assert_array_equal(fit.residuals, fit.model.residuals(x, y))


@pytest.mark.parametrize("slope", [0.01, -1, 30, -1e3, 1e6])
@pytest.mark.parametrize("predictors", [1, 3])
def test_equal_errors_give_the_least_principal_axis(slope, predictors):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (60, predictors)) / max(abs(slope), 1)
    points = np.column_stack([x, slope * x.sum(axis=1)]) + rng.normal(0, 0.01, (60, predictors + 1)) + 100
    _, values, axes = np.linalg.svd(points - points.mean(axis=0))
    fit = inlier.fit("linear", points[:, :-1], points[:, -1], method="tls")
    np.testing.assert_allclose(fit.model.coef, -axes[-1, :-1] / axes[-1, -1], rtol=1e-6)
    assert fit.noise == pytest.approx(values[-1] / np.sqrt(fit.dof))


@pytest.mark.parametrize("seed", range(8))
def test_a_nearly_vertical_line_with_unequal_errors_is_the_best_of_all_angles(seed):
    rng = np.random.default_rng(seed)
    sx, sy = rng.lognormal(-2, 1, (2, 30))
    x, y = 5 + rng.normal(0, sx), np.linspace(0, 10, 30) + rng.normal(0, sy)
    angles = np.linspace(0, np.pi, 20001)[:, None]
    weights, along = (
        1 / ((sx * np.cos(angles)) ** 2 + (sy * np.sin(angles)) ** 2),
        x * np.cos(angles) + y * np.sin(angles),
    )
    costs = (weights * (along - np.average(along, 1, weights, keepdims=True)) ** 2).sum(axis=1)
    fit = inlier.fit("linear", x, y, method=inlier.Orthogonal(sx, sy))
    assert fit.reduced_chi_square * fit.dof == pytest.approx(costs.min(), rel=1e-4)


def test_an_exactly_vertical_line_is_refused():
    with pytest.raises(inlier.NoFit, match='Fit a "line"'):
        inlier.fit("linear", [8] * 30, range(30), method="tls")


@pytest.mark.parametrize(
    ("model", "options", "function", "truth"),
    [
        ("polynomial", {"degree": 2}, lambda x, a, b, c: a + b * x + c * x * x, [1, -6, 1.5]),
        ("curve", {"function": "exponential"}, lambda x, a, tau, c: a * np.exp(-x / tau) + c, [20, 0.8, 1]),
        ("curve", {"function": "a*sin(b*x)", "start": [2, 2]}, lambda x, a, b: a * np.sin(b * x), [3, 2]),
    ],
)
def test_curves_match_the_joint_fit_of_parameters_and_positions(model, options, function, truth):
    rng, true_x, k = np.random.default_rng(1), np.linspace(0, 4, 40), len(truth)
    sx, sy = rng.uniform(0.02, 0.08, (2, 40))
    x, y = rng.normal(true_x, sx), rng.normal(function(true_x, *truth), sy)
    oracle = optimize.least_squares(
        lambda p: np.append((p[k:] - x) / sx, (function(p[k:], *p[:k]) - y) / sy),
        [*truth, *true_x],
        ftol=1e-14,
        xtol=1e-14,
    )
    fit = inlier.fit(model, x, y, method=inlier.Orthogonal(sx, sy), **options)
    np.testing.assert_allclose(fit.params, oracle.x[:k], rtol=1e-6)
    np.testing.assert_allclose(fit.stderr, np.sqrt(np.diag(np.linalg.inv(oracle.jac.T @ oracle.jac))[:k]), rtol=1e-4)
    assert fit.reduced_chi_square * fit.dof == pytest.approx(2 * oracle.cost)


def test_an_exact_side_gives_ordinary_least_squares():
    rng = np.random.default_rng(2)
    x, y = np.arange(20.0) + rng.normal(size=(2, 20))
    x[3] = np.nan
    upright, sideways = (inlier.fit("linear", x, y, method=inlier.Orthogonal(*errors)) for errors in [(0, 2), (2, 0)])
    plain = inlier.fit("linear", x, y, method="ls", sigma=2)
    np.testing.assert_allclose(upright.interval(), plain.interval(), rtol=1e-8)
    assert 1 / sideways.model.coef[0] == pytest.approx(inlier.fit("linear", y, x, method="ls").model.coef[0], rel=1e-7)
    assert upright.skipped == 1


def test_for_a_shape_it_is_least_squares():
    points = np.random.default_rng(3).normal(size=(30, 2)) * [5, 1]
    assert inlier.fit("line", points, method="tls").model == inlier.fit("line", points, method="ls").model


@pytest.mark.parametrize(
    ("errors", "message"),
    [((1, None), "either `y_error`"), ((-1, 1), "not negative"), ((0, 0), "both 0"), (([1, 2], 1), "shape")],
)
def test_wrong_errors_are_refused(errors, message):
    with pytest.raises(inlier.InputError, match=message):
        inlier.fit("linear", range(5), [1, 2, 4, 4, 5], method=inlier.Orthogonal(*errors))
