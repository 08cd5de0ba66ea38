"""What `fit_all` finds, and what it does not."""

import numpy as np
import pytest
from many.scenes import box, cube, misclassified, scattered_planes, segment, stack, two_lines
from shapes.own_models import Ring
from specimens import all_specimens

import inlier

SPECIMENS = {specimen.label: specimen for specimen in all_specimens()}


def two_of(specimen):
    parts = [specimen.sample(seed, count, outliers=0.2) for seed, count in enumerate((200, 140))]
    data = [np.concatenate(arrays) for arrays in zip(*(part[0] for part in parts), strict=True)]
    return data, np.concatenate([part[2] * (label + 1) for label, part in enumerate(parts)])


@pytest.mark.parametrize("label", SPECIMENS)
def test_two_structures_of_every_model(label):
    specimen = SPECIMENS[label]
    data, truth = two_of(specimen)
    found = inlier.fit_all(specimen.model, *data, **specimen.options)
    assert len(found.fits) == 2
    assert misclassified(truth, found.labels) < 0.04
    for index, fit in enumerate(found.fits):
        np.testing.assert_array_equal(fit.inliers, found.labels == index)
        np.testing.assert_array_equal(fit.residuals, fit.model.residuals(*data))
        assert np.abs(fit.residuals[fit.inliers]).max() <= fit.threshold
        alone = specimen.fit([array[truth == index + 1] for array in data], method="ls")
        assert fit.noise == pytest.approx(alone.noise, rel=0.25)
        assert np.isfinite(fit.stderr).all()


def test_a_users_own_class():
    data, truth = two_of(SPECIMENS["circle"])
    found = inlier.fit_all(Ring, *data)
    assert [type(fit.model) for fit in found.fits] == [Ring, Ring]
    assert misclassified(truth, found.labels) < 0.04


@pytest.mark.parametrize("noise", [0.0, 0.001])
def test_the_faces_of_a_cube(noise):
    points, truth = cube(np.random.default_rng(0), 500, noise)
    found = inlier.fit_all("plane", points)
    assert len(found.fits) == 6
    assert all(np.bincount(truth[fit.inliers]).max() >= 475 for fit in found.fits)


@pytest.mark.parametrize("count", [300, 8000])
def test_connected_surfaces(count):
    rng = np.random.default_rng(0)
    tables = [box(rng, count, (x, 0, 0.75), (x + 1, 1, 0.75)) for x in (0, 3)]
    points, truth = stack(rng, 0.003, [box(rng, 3 * count, (-0.5, 1.2, 0), (4.5, 1.2, 2.5)), *tables])
    found = inlier.fit_all("plane", points, connected=True)
    assert len(found.fits) == 3
    assert misclassified(truth, found.labels) < 0.005
    assert not (found.labels[truth == 1] > 0).any()
    assert len(inlier.fit_all("plane", points).fits) == 2


def test_competing_models_each_take_their_own():
    rng = np.random.default_rng(0)
    angle, ball = rng.uniform(0, 2 * np.pi, 400), rng.normal(size=(300, 3))
    pipe = np.column_stack([1 + 0.3 * np.cos(angle), 0.3 * np.sin(angle), rng.uniform(0, 1.5, 400)])
    ball = 0.4 * ball / np.linalg.norm(ball, axis=1, keepdims=True) + (-1, 0, 0.4)
    floor, clutter = box(rng, 700, (-2, -2, 0), (2, 2, 0)), box(rng, 150, (-2, -2, 0), (2, 2, 2))
    points, truth = stack(rng, 0.004, [floor, pipe, ball], clutter)
    found = inlier.fit_all(["cylinder", "sphere", "plane"], points)
    assert [fit.model.name for fit in found.fits] == ["plane", "cylinder", "sphere"]
    assert misclassified(truth, found.labels) < 0.03


def test_each_polynomial_has_its_own_degree():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 250)
    y = np.where(np.arange(250) < 150, 0.5 * x + 2, 2 * x**2 - 1) + rng.normal(0, 0.02, 250)
    assert [len(fit.model.coef) for fit in inlier.fit_all("polynomial", x, y, degree="auto").fits] == [2, 3]


def test_each_structure_has_its_own_noise():
    points, _ = two_lines(np.random.default_rng(0), noise=[0.001, 0.012])
    assert [fit.noise for fit in inlier.fit_all("line", points).fits] == pytest.approx([0.001, 0.012], rel=0.25)


@pytest.mark.parametrize("count", [150, 10_000])
def test_more_rows_do_not_hide_thick_planes(count):
    assert len(inlier.fit_all("plane", cube(np.random.default_rng(0), count, 0.033)[0]).fits) == 6


def test_small_planes_in_a_large_cluttered_cloud():
    points, truth = scattered_planes(np.random.default_rng(0), 300_000, [0.3, 0.1, 0.03, 0.01])
    found = inlier.fit_all("plane", points)
    assert len(found.fits) == 4
    assert misclassified(truth, found.labels) < 0.03


def test_a_sparse_structure_beside_a_dense_one():
    (src, dst), _, _ = SPECIMENS["homography"].sample(0, 150)
    (more_src, more_dst), _, is_true = SPECIMENS["homography"].sample(1, 175, outliers=6 / 7)
    found = inlier.fit_all("homography", np.vstack([src, more_src]), np.vstack([dst, more_dst]))
    assert misclassified(np.append(np.ones(150, int), 2 * is_true), found.labels) < 0.02


@pytest.mark.parametrize("count", [4, 12, 400])
def test_never_less_than_fit(count):
    rng = np.random.default_rng(0)
    points = segment(rng, count, (0, 0), (1, 1)) + rng.normal(0, 0.07, (count, 2))
    (only,) = inlier.fit_all("line", points).fits
    assert only.inlier_count >= 0.95 * inlier.fit("line", points).inlier_count


@pytest.mark.parametrize(
    ("model", "columns"), [("line", 2), ("circle", 2), ("plane", 3), ("linear", 2), ("homography", 4)]
)
def test_nothing_in_noise(model, columns):
    reports = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = (rng.random if seed % 2 else rng.standard_normal)(((40, 200, 1000)[seed % 3], columns))
        found = inlier.fit_all(model, *(np.hsplit(rows, 2) if model in ("linear", "homography") else [rows]), seed=seed)
        reports += bool(found.fits)
        assert found.fits or (found.labels == -1).all()
    assert reports == 0


@pytest.mark.parametrize("label", ["line", "circle", "plane", "homography"])
def test_one_structure_is_not_split(label):
    for seed in range(12):
        data = SPECIMENS[label].sample(seed, (40, 300, 1500)[seed % 3], 1 + seed, (0, 0.5)[seed % 2])[0]
        assert len(inlier.fit_all(label, *data, seed=seed).fits) == 1


@pytest.mark.parametrize(("label", "seed", "outliers"), [("line", 19, 0.6), ("circle", 49, 0.2)])
def test_the_hole_that_a_structure_leaves_is_no_structure(label, seed, outliers):
    data = SPECIMENS[label].sample(seed + 500, 3000, 5, outliers)[0]
    assert len(inlier.fit_all(label, *data, seed=seed).fits) == 1


def test_intervals_cover_the_truth():
    covered = []
    for seed in range(60):
        x, y = two_lines(np.random.default_rng(seed))[0].T
        for fit, truth in zip(inlier.fit_all("linear", x, y).fits, ([0.1, 0.8], [0.8, -0.5]), strict=True):
            low, high = fit.interval().T
            covered.append((low < truth) & (truth < high))
    assert 0.9 <= np.mean(covered) <= 0.99
