"""Faults that users report of similar libraries."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import inlier


def test_a_constant_response():
    x, y = np.arange(50), np.full(50, 7.0)
    fit = inlier.fit("linear", x, y)
    assert fit.params == pytest.approx([7, 0], abs=1e-12)
    assert fit.inliers.all()
    y[3::5] = np.arange(20, 30)
    fit = inlier.fit("linear", x, y)
    assert fit.params == pytest.approx([7, 0], abs=1e-12)
    np.testing.assert_array_equal(fit.inliers, y == 7)


def test_one_wild_value_on_an_exact_line():
    x = np.arange(1, 21)
    fit = inlier.fit("linear", x, np.append(3 * x[:-1] - 2, 900))
    assert fit.params == pytest.approx([-2, 3], abs=1e-9)
    assert fit.inliers.tolist() == [True] * 19 + [False]
    assert fit.noise < 1e-9


@pytest.mark.parametrize("method", ["auto", "ls"])
def test_millisecond_timestamps(method):
    x = 1.6e12 + 1000 * np.arange(30)
    fit = inlier.fit("linear", x, 4 + 0.005 * (x - x[0]), method=method)
    assert fit.model.coef[0] == pytest.approx(0.005, rel=1e-9)
    assert fit.inliers.all()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_threshold_scales_with_the_data(scale):
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 100)
    points = np.vstack(
        [rng.normal(np.column_stack([np.cos(angle), np.sin(angle)]), 0.005), rng.uniform(-2, 2, (30, 2))]
    )
    plain, fit = (
        inlier.fit("circle", points, threshold=0.02),
        inlier.fit("circle", points * scale, threshold=0.02 * scale),
    )
    np.testing.assert_array_equal(fit.inliers, plain.inliers)
    np.testing.assert_allclose(fit.params / scale, plain.params, atol=1e-9)


@pytest.mark.parametrize("threshold", [None, 3.0])
@pytest.mark.parametrize("seed", range(5))
def test_many_matches_to_one_point_do_not_collapse_a_homography(seed, threshold):
    rng, truth = np.random.default_rng(seed), inlier.Homography([[1, 0.1, 5], [-0.1, 0.9, 30], [1e-4, 0, 1]])
    src = rng.uniform(0, 1000, (65, 2))
    dst = np.vstack([rng.normal(truth(src[:25]), 0.5), np.full((40, 2), [321.5, 456.5])])
    fit = inlier.fit("homography", src, dst, threshold=threshold)
    assert fit.inliers.tolist() == [True] * 25 + [False] * 40


@pytest.mark.parametrize("seed", range(5))
def test_random_matches_are_no_homography(seed):
    src, dst = np.random.default_rng(seed).uniform(0, 1000, (2, 200, 2))
    with pytest.raises(inlier.NoFit, match="chance") as refusal:
        inlier.fit("homography", src, dst, threshold=3)
    assert refusal.value.best.false_alarms > 0.1


PLANE = """
import numpy as np, inlier
rng = np.random.default_rng(0)
points = rng.uniform(-1, 1, (5000, 3))
points[2000:, 2] = 0.3 * points[2000:, 0] + rng.normal(0, 0.01, 3000)
def bits(_=None):
    fit = inlier.fit("plane", points, seed=5)
    return fit.params.tobytes().hex() + np.packbits(fit.inliers).tobytes().hex()
"""


def test_a_seed_gives_the_same_bits_in_threads_and_processes(subprocess_env):
    scope = {}
    exec(PLANE, scope)
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(scope["bits"], range(10)))
    results.add(
        subprocess.check_output([sys.executable, "-c", PLANE + "print(bits())"], env=subprocess_env, text=True).strip()
    )
    assert len(results) == 1


@pytest.mark.parametrize("method", ["auto", "ls"])
def test_polynomial_coefficients_are_for_raw_x_in_ascending_order(method):
    x = np.linspace(10, 60, 51)
    y = 1 - 2 * x + 0.5 * x**3
    fit = inlier.fit("polynomial", x, y, degree=3, method=method)
    assert fit.model.coef == pytest.approx([1, -2, 0, 0.5], abs=1e-7)
    assert sum(value * x**power for power, value in enumerate(fit.model.coef)) == pytest.approx(y)


def test_a_vertical_line():
    points = np.vstack(
        [np.column_stack([np.full(30, 8), np.arange(30)]), [[50, 3], [55, 20], [61, 9], [47, 27], [70, 14]]]
    )
    fit = inlier.fit("line", points)
    assert fit.model.normal == pytest.approx([1, 0], abs=1e-12)
    assert fit.model.offset == pytest.approx(-8)
    assert fit.model.point == pytest.approx([8, 14.5])
    assert fit.inliers.tolist() == [True] * 30 + [False] * 5
