"""Limits on a direction hold, and give the best model that keeps them."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import minimize_scalar

import inlier

UP = np.array([0.0, 0.0, 1.0])


def leaning(tilt, turn=0.7):
    return np.array([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)])


def tilt_of(direction, wanted=UP):
    return np.arccos(min(abs(direction @ wanted), 1.0))


def slab(rng, normal, n=300, noise=0.02):
    """Long and narrow, so that the best normal on the limit is not the nearest one."""
    return [5, 6, 7] + rng.uniform(-1, 1, (n, 2)) * [4, 1] @ null_space([normal]).T + rng.normal(0, noise, (n, 3))


def least_on_rim(cost, tilt):
    turns = np.linspace(0, 2 * np.pi, 721)
    near = turns[np.argmin([cost(leaning(tilt, turn)) for turn in turns])]
    bounds = (near - 0.01, near + 0.01)
    return minimize_scalar(lambda turn: cost(leaning(tilt, turn)), bounds=bounds, options={"xatol": 1e-10}).fun


@pytest.mark.parametrize("limit", [0.0, 1e-3, 0.1, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_a_plane_on_its_limit_is_the_best_there(limit, seed):
    points = slab(np.random.default_rng(seed), leaning(0.4, seed + 0.7))
    fit = inlier.fit("plane", points, method="ls", normal=-3 * UP, max_tilt=limit)
    assert tilt_of(fit.model.normal) <= limit
    assert fit.ssd == pytest.approx(least_on_rim(lambda normal: len(points) * np.var(points @ normal), limit), 1e-7)
    assert any("limit" in warning for warning in fit.warnings) == (limit > 0)


def test_a_limit_that_is_not_reached_changes_nothing():
    points = slab(np.random.default_rng(0), leaning(0.1))
    free, limited = inlier.fit("plane", points), inlier.fit("plane", points, normal=UP, max_tilt=0.3)
    np.testing.assert_allclose(limited.params, free.params, atol=1e-5)
    np.testing.assert_allclose(limited.stderr, free.stderr, rtol=0.02)
    assert not limited.warnings


@pytest.mark.parametrize("rows", [300, 30000])
def test_a_limit_picks_the_floor_and_not_the_larger_wall(rows):
    rng = np.random.default_rng(1)
    wall = rng.uniform([1, 7, 7], [9, 7, 15], (4 * rows, 3)) + rng.normal(0, 0.02, (4 * rows, 3))
    points = np.vstack([slab(rng, leaning(0.05), rows), wall])
    fit = inlier.fit("plane", points, normal=UP, max_tilt=0.2)
    assert tilt_of(fit.model.normal, leaning(0.05)) < 0.01
    assert fit.inliers[:rows].mean() > 0.98


def test_a_direction_alone_is_kept_exactly_and_has_no_error():
    points = slab(np.random.default_rng(2), UP)
    fit = inlier.fit("plane", points, normal=UP)
    np.testing.assert_array_equal(fit.model.normal, UP)
    assert fit.model.offset == pytest.approx(-points[:, 2].mean(), abs=2e-4)
    np.testing.assert_allclose(fit.stderr, [0, 0, 0, 0.02 / np.sqrt(300)], rtol=0.15, atol=1e-9)


@pytest.mark.parametrize("method", ["auto", "ls", "huber", "mm", "ransac"])
@pytest.mark.parametrize("offset", [0.0, 5e6])
def test_a_thick_line_that_leans_too_far_is_held_at_the_limit(method, offset):
    rng, limit = np.random.default_rng(3), np.radians(10)
    points = np.outer(rng.uniform(-5, 5, 400), leaning(np.radians(15))) + rng.normal(0, 0.2, (400, 3))
    threshold = 1.0 if method == "ransac" else None
    fit = inlier.fit("line", points + offset, direction=UP, max_tilt=limit, method=method, threshold=threshold)
    assert limit - 1e-6 < tilt_of(fit.model.direction) <= limit
    assert tilt_of(fit.model.direction, leaning(limit)) < 0.01
    if method == "ls":
        moments = len(points) * np.cov(points.T, bias=True)
        assert fit.ssd == pytest.approx(least_on_rim(lambda d: np.trace(moments) - d @ moments @ d, limit), 1e-6)


def test_a_start_beyond_the_limit_is_brought_within_it():
    points = np.outer(np.arange(30.0), [1, 0.5])
    start = inlier.fit("line", points).model
    fit = inlier.fit("line", points, direction=(1, 0), max_tilt=0.2, start=start, method="ls")
    np.testing.assert_allclose(fit.model.direction, [np.cos(0.2), np.sin(0.2)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tilt": 0.1}, "give that too"),
        ({"normal": (0, 0, 0)}, "not all zero"),
        ({"normal": (0, 1)}, "3 finite numbers"),
        ({"normal": UP, "max_tilt": 10}, "radians"),
        ({"normal": UP, "max_tilt": np.nan}, "radians"),
    ],
)
def test_bad_limits_are_explained(options, message):
    with pytest.raises(inlier.InputError, match=message):
        inlier.fit("plane", np.eye(3), **options)
