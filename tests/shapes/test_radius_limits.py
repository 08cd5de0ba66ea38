"""A range of the radius holds, alone or with a limit of the tilt, and gives the best model that keeps it."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import least_squares
from shapes.scenes import MAP_ORIGIN, distance, name_of, scan, spoil

import inlier

ROUND = ("circle", "circle3d", "sphere", "cylinder")


@pytest.mark.parametrize("shape", ["circle", "sphere"])
@pytest.mark.parametrize("factors", [(0.5, 0.9), (1.1, np.inf), (0.0, 0.7), (1.3, 1.3)])
def test_a_radius_on_its_limit_has_the_best_center(shape, factors):
    rng = np.random.default_rng(0)
    exact, truth = scan(shape, rng, 200, 0.3)
    points, (low, high) = spoil(rng, exact, 0.01), truth.radius * np.array(factors)
    fit = inlier.fit(shape, points, radius=(low, high), method="ls")
    assert low <= fit.model.radius <= high
    assert fit.model.radius == pytest.approx(np.clip(truth.radius, low, high), rel=1e-12)
    oracle = least_squares(lambda c: np.linalg.norm(points - c, axis=1) - fit.model.radius, truth.center, ftol=1e-15)
    assert fit.ssd == pytest.approx(2 * oracle.cost, rel=1e-8)


@pytest.mark.parametrize("shape", ["circle3d", "cylinder"])
@pytest.mark.parametrize("limit", [0.0, 0.002, 0.05])
def test_both_limits_at_once_give_the_best_model_on_them(shape, limit):
    rng = np.random.default_rng(1)
    exact, truth = scan(shape, rng, 300, 0.4)
    field, points, radius = (
        "direction" if shape == "cylinder" else "normal",
        spoil(rng, exact, 0.01),
        0.9 * truth.radius,
    )
    wanted = getattr(truth, field) + 0.15 * null_space([getattr(truth, field)])[:, 0]
    wanted /= np.linalg.norm(wanted)
    fit = inlier.fit(name_of(shape), points, method="ls", radius=(0, radius), max_tilt=limit, **{field: wanted})
    assert 0 <= radius - fit.model.radius < 1e-12
    assert np.linalg.norm(np.cross(getattr(fit.model, field), wanted)) <= np.sin(limit) + 1e-15

    def errors(values):
        axis = np.cos(limit) * wanted + np.sin(limit) * null_space([wanted]) @ [np.cos(values[3]), np.sin(values[3])]
        across = np.linalg.norm(np.cross(points - values[:3], axis), axis=1) - radius
        return across if shape == "cylinder" else np.append(across, (points - values[:3]) @ axis)

    costs = [least_squares(errors, [*truth.parameter_vector()[:3], turn], ftol=1e-14).cost for turn in range(0, 6, 2)]
    assert fit.ssd == pytest.approx(2 * min(costs), rel=1e-7)


@pytest.mark.parametrize("shape", ROUND)
def test_a_range_picks_the_smaller_of_two_shapes(shape):
    rng = np.random.default_rng(2)
    (small, truth), large = scan(shape, rng, 400, 1.0, MAP_ORIGIN), scan(shape, rng, 800, 1.0)[0]
    points = spoil(rng, np.vstack([small, small.mean(axis=0) + 3 * (large - large.mean(axis=0))]), 0.003, 0.1)
    fit = inlier.fit(name_of(shape), points, radius=(0.5, 1.5))
    assert distance(fit.model, small) < 0.001
    assert fit.model.radius == pytest.approx(truth.radius, abs=0.001)
    assert not fit.warnings


@pytest.mark.parametrize("shape", ROUND)
@pytest.mark.parametrize("rows", [200, 5000])
def test_the_limit_holds_in_the_final_model(shape, rows):
    rng = np.random.default_rng(3)
    exact, truth = scan(shape, rng, rows, 0.5, MAP_ORIGIN)
    fit = inlier.fit(name_of(shape), spoil(rng, exact, 0.01, 0.3), radius=(truth.radius + 0.01, None))
    assert 0 <= fit.model.radius - (truth.radius + 0.01) < 1e-12
    assert "limit" in fit.warnings[0]


@pytest.mark.parametrize("slack", [0.0, 0.002])
def test_a_known_radius_fixes_the_center_of_a_very_short_arc(slack):
    covered, errors = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        exact, truth = scan("circle", rng, 100, 0.05)
        middle = truth.radius + rng.uniform(-slack, slack)
        fit = inlier.fit("circle", spoil(rng, exact, 0.002, 0.2), radius=(middle - slack, middle + slack))
        errors.append(np.hypot(*(fit.model.center - truth.center)))
        covered += list(np.abs(fit.model.center - truth.center) < fit.quantile(0.95) * fit.stderr[:2])
    assert np.median(errors) < 0.004  # With a free radius it is ten times that.
    assert 0.88 < np.mean(covered) <= 1 - 0.005 * (slack == 0)


@pytest.mark.parametrize("radius", [(2, 1), (-1, 1), 0, (1, 2, 3), "large", np.nan, (np.inf, np.inf)])
def test_a_bad_range_is_explained(radius):
    with pytest.raises(inlier.InputError, match="`radius` must be"):
        inlier.fit("sphere", np.eye(4, 3), radius=radius)


def test_a_flat_circle_has_no_normal_to_limit():
    with pytest.raises(inlier.InputError, match="3-D"):
        inlier.fit("circle", np.eye(3, 2), normal=(0, 0, 1))
